// RestoreV2, and the older Restore and RestoreSlice: reading tensors from a checkpoint.
//
// Python's Saver goes by the class of an error: NotFound for a missing file or key, and
// InvalidArgument for a tensor that does not fit.
#include "io/ops/files/file_op_tools.h"
#include "io/tensorflow/checkpoint/paths.h"
#include "io/tensorflow/checkpoint/reader.h"

namespace kiln::io {
namespace {

std::unique_ptr<CheckpointReader> open_to_restore(const Path& name) {
  const std::optional<Path> prefix = checkpoint_at(name);
  if (!prefix) {
    throw NotFoundError(cat("Failed to find any matching files for ", printable(name.string())));
  }
  return CheckpointReader::open(*prefix);
}

Tensor restore_tensor(CheckpointReader& reader, const Path& prefix, const std::string& key,
                      std::string_view slice_spec, DType dtype) {
  const auto found = reader.tensors().find(key);
  if (found == reader.tensors().end()) {
    throw NotFoundError(
        cat("Key ", printable(key), " not found in checkpoint ", printable(prefix.string())));
  }
  const StoredTensor& stored = found->second;
  require(stored.dtype == dtype, "tensor_name = ", printable(key), "; expected dtype ", dtype,
          " does not equal original dtype ", stored.dtype, " in ", printable(prefix.string()));
  const Slice slice = slice_spec.empty() ? Slice::all_of(stored.shape) : Slice::parse(slice_spec);
  require(slice.whole() == stored.shape, "tensor_name = ", printable(key),
          "; shape in shape_and_slice spec ", slice.whole(),
          " does not match the shape stored in checkpoint: ", stored.shape, " in ",
          printable(prefix.string()));
  return reader.read(key, slice);
}

void add_restored_output(InferContext& context, DType dtype) {
  require(is_supported(dtype), "a tensor of dtype ", dtype, " cannot be restored");
  context.add_output(dtype, Shape::unknown());
}

void infer_restore_list(InferContext& context) {
  const std::vector<DType>& dtypes = context.attrs().get_dtypes("dtypes");
  require(!dtypes.empty(), "there is no tensor to restore");
  for (const DType dtype : dtypes) add_restored_output(context, dtype);
}

Kernel prepare_restore_list(PrepareContext& context) {
  context.sets_own_outputs();
  return [dtypes = context.attrs().get_dtypes("dtypes")](RunContext& run) {
    const Path prefix = local_path(take_text(run, 0, "prefix"));
    const Tensor keys = run.take_input(1);
    const Tensor slices = run.take_input(2);
    const auto count = static_cast<int>(dtypes.size());
    require(keys.num_elements() == count && slices.num_elements() == count, "Got ",
            keys.num_elements(), " tensor names and ", slices.num_elements(), " slices, but ",
            count, " expected dtypes.");
    const std::unique_ptr<CheckpointReader> reader = open_to_restore(prefix);
    for (int i = 0; i < count; ++i) {
      const std::string key(keys.values<std::string_view>()[i]);
      const std::string_view slice = slices.values<std::string_view>()[i];
      set_output_to_copy(run, i, restore_tensor(*reader, prefix, key, slice, dtypes[i]));
    }
  };
}

void infer_restore_one(InferContext& context) {
  add_restored_output(context, context.attrs().get_dtype("dt"));
}

Kernel prepare_restore_one(PrepareContext& context) {
  context.sets_own_outputs();
  return [dtype = context.output_dtype(0), has_slice = context.input_count() > 2](RunContext& run) {
    const Path prefix = local_path(take_text(run, 0, "file_pattern"));
    const std::string key = take_text(run, 1, "tensor_name");
    const std::string slice = has_slice ? take_text(run, 2, "shape_and_slice") : "";
    set_output_to_copy(run, 0, restore_tensor(*open_to_restore(prefix), prefix, key, slice, dtype));
  };
}

}  // namespace
}  // namespace kiln::io

namespace kiln {

void register_restore_ops(OpRegistry& registry) {
  using io::kTextInput;
  io::add_file_op(registry, {.name = "RestoreV2",
                             .inputs = {kTextInput, kTextInput, kTextInput},
                             .attrs = {"dtypes"},
                             .infer = io::infer_restore_list,
                             .prepare = io::prepare_restore_list});
  for (const auto& [name, inputs] : {std::pair("Restore", 2), std::pair("RestoreSlice", 3)}) {
    io::add_file_op(registry, {.name = name,
                               .inputs = std::vector(inputs, kTextInput),
                               .attrs = {"dt"},
                               .ignored_attrs = {"preferred_shard"},
                               .infer = io::infer_restore_one,
                               .prepare = io::prepare_restore_one});
  }
}

}  // namespace kiln
