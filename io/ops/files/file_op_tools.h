// What the file ops share. See runtime/op/file_op.h for how they come to run.
#pragma once

#include <string_view>

#include "io/files/file.h"
#include "runtime/op/op.h"

namespace kiln::io {

// The kernel takes it whole and checks its shape, so it need not be planned for each length.
inline constexpr Param kTextInput = input(DType::kString).used_as(Param::Use::kTensor);

// Adds `op`, which has TensorFlow's name, as the internal op that runs such nodes.
void add_file_op(OpRegistry& registry, OpDef op);

// The only element of a kTextInput, which errors call `what`.
std::string take_text(RunContext& run, int index, std::string_view what);

// The local file that a name from a graph stands for. Throws UnimplementedError for a URL.
Path local_path(std::string_view name);

// Makes output `index` a copy of `value` in the session's memory, so that it counts to the limit.
void set_output_to_copy(RunContext& run, int index, const Tensor& value);

}  // namespace kiln::io
