// The public functions that find and read checkpoints without a graph.
#include "io/tensorflow/checkpoint/locate.h"
#include "io/tensorflow/checkpoint/reader.h"
#include "kiln/io/saver.h"
#include "runtime/base/warning.h"
#include "runtime/tensor/dtype_set.h"

namespace kiln {
namespace {

std::optional<io::Path> prefix_after_warning(const io::FoundCheckpoint& found,
                                             const WarningHandler& on_warning) {
  if (on_warning && !found.warning.empty()) on_warning(found.warning);
  return found.prefix;
}

NamedTensors read_tensors(const io::Path& checkpoint, const WarningHandler& on_warning,
                          DTypeSet dtypes) {
  const auto reader = io::CheckpointReader::open(
      *prefix_after_warning(io::find_checkpoint(checkpoint), on_warning));
  NamedTensors tensors;
  for (const auto& [key, stored] : reader->tensors()) {
    if (dtypes.contains(stored.dtype) && !key.starts_with(io::kStreamKeyPrefix)) {
      tensors[key] = reader->read(key);
    }
  }
  return tensors;
}

}  // namespace

std::optional<std::filesystem::path> latest_checkpoint(const std::filesystem::path& folder) {
  return latest_checkpoint(folder, print_warning);
}

std::optional<std::filesystem::path> latest_checkpoint(const std::filesystem::path& folder,
                                                       const WarningHandler& on_warning) {
  return prefix_after_warning(io::find_latest(folder), on_warning);
}

NamedTensors read_checkpoint(const std::filesystem::path& checkpoint) {
  return read_checkpoint(checkpoint, print_warning);
}

NamedTensors read_checkpoint(const std::filesystem::path& checkpoint,
                             const WarningHandler& on_warning) {
  return read_tensors(checkpoint, on_warning, kCommonDTypes);
}

NamedTensors read_whole_checkpoint(const std::filesystem::path& checkpoint) {
  return read_whole_checkpoint(checkpoint, print_warning);
}

NamedTensors read_whole_checkpoint(const std::filesystem::path& checkpoint,
                                   const WarningHandler& on_warning) {
  return read_tensors(checkpoint, on_warning, kStorable);
}

}  // namespace kiln
