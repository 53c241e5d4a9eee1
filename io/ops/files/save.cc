// SaveV2 and MergeV2Checkpoints: writing a checkpoint, and joining those of a sharded saver.
#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "io/files/system_call.h"
#include "io/ops/files/file_op_tools.h"
#include "io/tensorflow/checkpoint/merge.h"
#include "io/tensorflow/checkpoint/paths.h"
#include "io/tensorflow/checkpoint/writer.h"

namespace kiln::io {
namespace {

constexpr int kFirstSavedInput = 3;

// TensorFlow makes only the last folder, and Saver.save() relies on NotFound for any other.
void make_last_folder(const Path& prefix) {
  constexpr mode_t kNewFolderMode = 0777;
  const Path folder = folder_of(prefix);
  about_file(folder, [&] {
    if (::mkdir(folder.c_str(), kNewFolderMode) == 0) return;
    const int code = errno;
    if (!is_folder(folder)) throw_system_error("make the folder", code);
  });
}

TensorToSave tensor_to_save(std::string_view key, std::string_view slice_spec, Tensor value) {
  // A checkpoint keeps its header and its slices under such keys.
  require(!key.empty() && key.front() != '\0', quote(key), " cannot be the name of a saved tensor");
  TensorToSave tensor{.key = std::string(key), .value = std::move(value)};
  if (slice_spec.empty()) return tensor;
  tensor.slice = Slice::parse(slice_spec);
  require(tensor.slice->shape() == tensor.value.shape(),
          "Slice in shape_and_slice specification does not match the shape of the tensor to save: ",
          quote(slice_spec), ", tensor ", quote(key), ": ", tensor.value.shape());
  return tensor;
}

// Tensors may share a key only as parts of one whole.
void check_shared_keys(const std::vector<TensorToSave>& tensors) {
  const auto is_part = [](const TensorToSave& tensor) {
    return tensor.slice && tensor.slice->shape() != tensor.slice->whole();
  };
  std::map<std::string_view, const TensorToSave*> firsts;
  for (const TensorToSave& tensor : tensors) {
    const TensorToSave& first = *firsts.try_emplace(tensor.key, &tensor).first->second;
    if (&first == &tensor) continue;
    require(is_part(first) && is_part(tensor), "Adding duplicate key: ", quote(tensor.key));
    require(first.value.dtype() == tensor.value.dtype() &&
                first.slice->whole() == tensor.slice->whole(),
            "the slices of ", quote(tensor.key), " disagree on its dtype or shape");
  }
}

Kernel prepare_save(PrepareContext& context) {
  return [count = context.input_count() - kFirstSavedInput](RunContext& run) {
    const Path prefix = local_path(take_text(run, 0, "prefix"));
    const Tensor keys = run.take_input(1);
    const Tensor slices = run.take_input(2);
    require(keys.num_elements() == count && slices.num_elements() == count, "Got ",
            keys.num_elements(), " tensor names and ", slices.num_elements(), " slices, but ",
            count, " tensors.");
    CheckpointContents contents;
    for (int i = 0; i < count; ++i) {
      contents.tensors.push_back(tensor_to_save(keys.values<std::string_view>()[i],
                                                slices.values<std::string_view>()[i],
                                                run.take_input(kFirstSavedInput + i)));
    }
    check_shared_keys(contents.tensors);
    make_last_folder(prefix);
    const FolderLock lock(folder_of(prefix), FolderLock::Mode::kWrite);
    write_checkpoint(prefix, contents);
  };
}

struct MergeSettings {
  explicit MergeSettings(const Attrs& attrs)
      : deletes_folders(!attrs.has("delete_old_dirs") || attrs.get_bool("delete_old_dirs")),
        allows_missing(attrs.has("allow_missing_files") && attrs.get_bool("allow_missing_files")) {}

  bool deletes_folders;
  bool allows_missing;
};

std::vector<Path> parts_to_merge(const Tensor& prefixes, bool allows_missing) {
  std::vector<Path> parts;
  for (const std::string_view name : prefixes.values<std::string_view>()) {
    Path part = local_path(name);
    if (is_file(current_index(part))) {
      parts.push_back(std::move(part));
    } else if (!allows_missing) {
      throw NotFoundError(cat(printable(index_path(part).string()), ": there is no such file"));
    }
  }
  require(!parts.empty(), "At least one prefix checkpoint file must exist, but none existed.");
  return parts;
}

Kernel prepare_merge_checkpoints(PrepareContext& context) {
  return [settings = MergeSettings(context.attrs())](RunContext& run) {
    const std::vector<Path> parts = parts_to_merge(run.take_input(0), settings.allows_missing);
    const Path merged = local_path(take_text(run, 1, "destination_prefix"));
    make_last_folder(merged);
    merge_checkpoints(parts, merged);
    if (!settings.deletes_folders) return;
    // This leaves a folder that still holds anything.
    for (const Path& part : parts) ::rmdir(folder_of(part).c_str());
  };
}

}  // namespace
}  // namespace kiln::io

namespace kiln {

void register_save_ops(OpRegistry& registry) {
  using io::kTextInput;
  io::add_file_op(registry,
                  {.name = "SaveV2",
                   .inputs = {kTextInput, kTextInput, kTextInput,
                              mixed_list("dtypes", kStorable).used_as(Param::Use::kTensor)},
                   .ignored_attrs = {"dtypes"},
                   .traits = {.acts_outside = true},
                   .infer = [](InferContext& /*context*/) {},
                   .prepare = io::prepare_save});
  io::add_file_op(registry, {.name = "MergeV2Checkpoints",
                             .inputs = {kTextInput, kTextInput},
                             .attrs = {"delete_old_dirs", "allow_missing_files"},
                             .traits = {.acts_outside = true},
                             .infer = [](InferContext& /*context*/) {},
                             .prepare = io::prepare_merge_checkpoints});
}

}  // namespace kiln
