// ParseTensor and SerializeTensor: a tensor to and from the bytes of a TensorProto.
#include <algorithm>
#include <cstring>

#include "io/files/file.h"
#include "io/tensorflow/format/tensor_proto.h"
#include "kiln/io/parse.h"
#include "ops/common/attr_choice.h"
#include "ops/common/builder.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

// A message that lists fewer values than its shape has repeats the last, so a few bytes could ask
// for any amount of memory.
constexpr std::uint64_t kMaxRepeatedBytes = std::uint64_t{1} << 28;

void infer_parse_tensor(InferContext& context) {
  with_rank(context.shape(0), 0, "serialized");
  const DType dtype = context.attrs().get_dtype("out_type");
  require_implemented(kByteCopyable.contains(dtype), "out_type ", dtype, " is not supported");
  context.add_output(dtype, Shape::unknown());
}

Tensor tensor_in_message(std::string_view bytes, DType dtype) try {
  tf::TensorProto proto;
  require(bytes.size() <= io::kMaxFileBytes &&
              proto.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
          "Could not parse `serialized` as TensorProto: ", io::quote(bytes));
  require(proto.dtype() == io::dtype_to_proto(dtype), "Type mismatch between parsed tensor (",
          io::dtype_from_proto(proto.dtype()), ") and dtype (", dtype, ")");
  if (io::implied_bytes(proto) > kMaxRepeatedBytes) {
    throw ResourceExhaustedError("the tensor repeats its last value past the limit of 256 MiB");
  }
  return io::tensor_from_proto(proto);
} catch (const DataLossError& error) {
  fail("Cannot parse tensor from proto: ", error.what());
}

Kernel prepare_parse_tensor(PrepareContext& context) {
  return [dtype = context.output_dtype(0)](RunContext& run) {
    const Tensor tensor = tensor_in_message(*run.input<std::string_view>(0), dtype);
    std::byte* out = run.allocate_output(0, tensor.shape());
    if (dtype == DType::kString) {
      std::ranges::transform(tensor.values<std::string_view>(), run.output<std::string_view>(0),
                             [&](std::string_view text) { return run.keep(text); });
    } else if (tensor.num_elements() > 0) {
      std::memcpy(out, tensor.data(), tensor.byte_size());
    }
  };
}

Kernel prepare_serialize_tensor(PrepareContext& /*context*/) {
  return [](RunContext& run) {
    tf::TensorProto proto;
    io::tensor_to_proto(run.take_input(0), proto);
    const std::size_t size = proto.ByteSizeLong();
    if (size > io::kMaxFileBytes) {
      throw ResourceExhaustedError("the serialized tensor is past the limit of 2 GiB");
    }
    const std::span<char> bytes = run.keep_bytes(size);
    proto.SerializeToArray(bytes.data(), static_cast<int>(size));
    *run.output<std::string_view>(0) = {bytes.data(), size};
  };
}

}  // namespace

void register_tensor_message_ops(OpRegistry& registry) {
  registry.add({.name = "ParseTensor",
                .inputs = {input(DType::kString)},
                .attrs = {"out_type"},
                .infer = infer_parse_tensor,
                .prepare = prepare_parse_tensor,
                .gradient = kNoGradient});
  registry.add({.name = "SerializeTensor",
                .inputs = {input("T", kByteCopyable).used_as(Param::Use::kTensor)},
                .infer = [](InferContext& context) { context.add_output(DType::kString, {}); },
                .prepare = prepare_serialize_tensor,
                .gradient = kNoGradient});
}

namespace ops {

Output parse_tensor(const Operand& serialized, DType out_type, const OpOptions& options,
                    Location where) {
  return add_tensor("ParseTensor", {serialized}, {{"out_type", out_type}}, options.name, where);
}

Output serialize_tensor(const Operand& tensor, const OpOptions& options, Location where) {
  return add_tensor("SerializeTensor", {tensor}, {}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
