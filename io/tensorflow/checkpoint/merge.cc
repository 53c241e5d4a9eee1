#include "io/tensorflow/checkpoint/merge.h"

#include <system_error>

#include "io/tensorflow/checkpoint/paths.h"
#include "io/tensorflow/checkpoint/reader.h"
#include "io/tensorflow/checkpoint/writer.h"

namespace kiln::io {
namespace {

// Only the entry that lists a partitioned tensor's slices may be in several parts.
void merge_entry(const std::string& name, const RawEntries::value_type& added, RawEntries& all) {
  const auto [place, is_new] = all.insert(added);
  if (is_new) return;
  const tf::BundleEntryProto& entry = added.second->entry;
  auto joined = std::make_shared<RawEntry>(*place->second);
  require(!entry.slices().empty() && !joined->entry.slices().empty(), "Duplicate tensor keyed by ",
          quote(name), " encountered");
  require(entry.dtype() == joined->entry.dtype() &&
              entry.shape().SerializeAsString() == joined->entry.shape().SerializeAsString(),
          "the slices of ", quote(name), " disagree on its dtype or shape");
  joined->entry.mutable_slices()->MergeFrom(entry.slices());
  place->second = std::move(joined);
}

}  // namespace

void merge_checkpoints(const std::vector<Path>& parts, const Path& merged) {
  // All is read first: a reader's lock would keep out a save into the same folder.
  CheckpointContents contents;
  for (const Path& part : parts) {
    const std::unique_ptr<CheckpointReader> reader = CheckpointReader::open(part);
    for (const auto& tensor : reader->tensors()) {
      const std::string& name = tensor.first;
      for (const auto& entry : reader->read_raw(name)) {
        about_file(part, [&] { merge_entry(name, entry, contents.raw); });
      }
    }
  }
  {
    const FolderLock lock(folder_of(merged), FolderLock::Mode::kWrite);
    write_checkpoint(merged, contents);
  }
  for (const Path& part : parts) {
    std::error_code error;
    if (std::filesystem::equivalent(index_path(part), index_path(merged), error)) continue;
    remove_file(index_path(part));
    for (const Path& shard : existing_data_paths(part)) remove_file(shard);
  }
}

}  // namespace kiln::io
