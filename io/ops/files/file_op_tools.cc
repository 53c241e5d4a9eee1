#include "io/ops/files/file_op_tools.h"

#include <cstring>
#include <utility>

#include "runtime/op/file_op.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln::io {

void add_file_op(OpRegistry& registry, OpDef op) {
  op.name = cat("_", op.name);
  op.traits.stateful = true;
  op.traits.internal = true;
  op.data = RunsFileOp();
  registry.add(std::move(op));
}

std::string take_text(RunContext& run, int index, std::string_view what) {
  const Tensor text = run.take_input(index);
  require(text.num_elements() == 1, "Input ", what, " should have a single element, got ",
          text.num_elements(), " instead.");
  return std::string(text.values<std::string_view>()[0]);
}

Path local_path(std::string_view name) {
  constexpr std::string_view kLocalScheme = "file://";
  if (name.starts_with(kLocalScheme)) name.remove_prefix(kLocalScheme.size());
  const std::size_t slash = name.find('/');
  if (slash != std::string_view::npos && slash > 1 && name.substr(slash - 1, 3) == "://") {
    throw UnimplementedError(cat("File system scheme ", quote(name.substr(0, slash - 1)),
                                 " not implemented (file: ", quote(name), ")"));
  }
  require(!name.empty() && name.find('\0') == std::string_view::npos, quote(name),
          " cannot be the name of a file");
  return name;
}

void set_output_to_copy(RunContext& run, int index, const Tensor& value) {
  Tensor copy = run.allocate_tensor(value.dtype(), value.shape());
  if (value.num_elements() > 0) {
    std::memcpy(TensorAccess::buffer(copy)->data(), value.data(), value.byte_size());
  }
  run.set_output(index, std::move(copy));
}

}  // namespace kiln::io
