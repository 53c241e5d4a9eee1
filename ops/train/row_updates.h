// The optimizers' rules for sparse gradients, in public ops.
//
// TensorFlow passes the distinct rows to a SparseApply op. Their number changes with each batch, so
// Kiln would plan and allocate in every run. Here no shape depends on that number. For the rows
// [4 7 4] with the gradients [a b c], the rule runs on [a+c b a+c]. Both copies of row 4 write the
// same values to the slots, and only the first is subtracted from the variable.
#pragma once

#include <vector>

#include "kiln/train/optimizer.h"

namespace kiln::train {

// Replaces the rows in `slots` with their new values, and returns what to subtract from those of
// the variable. Slots and scalars are in the order of the rule's Apply op.
using RowRule = Output (*)(const Output& gradient, std::vector<Output>& slots,
                           const std::vector<Output>& scalars);

Output momentum_rows(const Output& gradient, std::vector<Output>& slots,
                     const std::vector<Output>& scalars);
Output nesterov_rows(const Output& gradient, std::vector<Output>& slots,
                     const std::vector<Output>& scalars);
Output adam_rows(const Output& gradient, std::vector<Output>& slots,
                 const std::vector<Output>& scalars);
// Centered if there are three slots.
Output rms_prop_rows(const Output& gradient, std::vector<Output>& slots,
                     const std::vector<Output>& scalars);
Output adagrad_rows(const Output& gradient, std::vector<Output>& slots,
                    const std::vector<Output>& scalars);

// A node that applies `rule` to the rows that `item` names.
Operation update_rows(RowRule rule, const VariableGradient& item,
                      const std::vector<Variable>& slots, const std::vector<Output>& scalars);

// A node that takes the share `rate` off each row that `item` names, once.
Operation decay_rows(const VariableGradient& item, const Output& rate);

}  // namespace kiln::train
