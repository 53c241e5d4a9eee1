// Undoing a broadcast in a gradient. If an input of shape [3, 1] was broadcast to [2, 3, 4], its
// gradient is the result's, summed over axes 0 and 2 and reshaped to [3, 1].
// Call these inside a gradient function or a Composite.
#pragma once

#include "kiln/handles.h"

namespace kiln {

// Sums `gradient`, whose shape is one that `input` broadcasts to, down to the shape of `input`.
// Adds nothing where the static shapes show that there is nothing to sum; with unknown sizes, what
// it adds costs nothing in a run that did not broadcast.
Output unbroadcast(const Output& gradient, const Output& input);
// The same, knowing that `input` was broadcast against a tensor of shape `other`. That can show
// that there is nothing to sum even along an axis of unknown size.
Output unbroadcast(const Output& gradient, const Output& input, const Shape& other);

// The shape of `tensor` as an int32 vector: a constant if it is known, else a Shape op.
Output shape_tensor(const Output& tensor);

}  // namespace kiln
