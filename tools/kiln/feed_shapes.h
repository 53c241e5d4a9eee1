// The feeds of a step that is planned but never run, which need shapes and no values.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kiln/session.h"

namespace kiln::cli {

// "1,224,224,3"; the empty text is a scalar's. Nothing if it is not such a list.
std::optional<Shape> parse_shape(const std::string& text);

// Adds a feed. Throws InvalidArgumentError if the tensor cannot have that shape.
void feed_shape(StepSpec& spec, const Output& tensor, const Shape& shape);

// The feeds that the run still needs. A placeholder with a default is left out: unfed, it takes
// that.
std::vector<Output> find_unfed_inputs(StepSpec spec);

// Adds those feeds, with the shapes that the graph gives them. An unknown batch size is taken as 1,
// with a note on standard error; any other unknown size is an error.
void feed_remaining_inputs(StepSpec& spec);

}  // namespace kiln::cli
