#include "io/tensorflow/checkpoint/writer.h"

#include <map>

#include "io/files/bytes.h"
#include "io/files/crc32c.h"
#include "io/tensorflow/checkpoint/paths.h"
#include "io/tensorflow/checkpoint/table.h"
#include "io/tensorflow/format/tensor_proto.h"

namespace kiln::io {
namespace {

using Entries = std::map<std::string, tf::BundleEntryProto>;

void describe_tensor(DType dtype, const Shape& shape, tf::BundleEntryProto& entry) {
  entry.set_dtype(dtype_to_proto(dtype));
  shape_to_proto(shape, *entry.mutable_shape());
}

// The file whose permissions the new `file` takes. The old checkpoint may have had other shards,
// or have been a V1 checkpoint, which is the one file `prefix`.
Path replaced_by(const Path& file, const Path& prefix) {
  if (is_file(file)) return file;
  const std::vector<Path> shards = existing_data_paths(prefix);
  return shards.empty() ? prefix : shards.front();
}

void write_raw(OutputFile& out, const RawEntry& raw, tf::BundleEntryProto& entry) {
  entry = raw.entry;
  entry.set_shard_id(0);
  entry.set_offset(static_cast<std::int64_t>(out.size()));
  out.write(raw.bytes);
}

Entries write_data(OutputFile out, const CheckpointContents& contents) {
  Entries entries;
  for (const auto& [key, value, slice] : contents.tensors) {
    const bool is_part = slice && slice->shape() != slice->whole();
    if (is_part) {
      describe_tensor(value.dtype(), slice->whole(), entries[key]);
      slice->to_proto(*entries[key].add_slices());
    }
    const auto [place, is_new] = entries.try_emplace(is_part ? slice->key(key) : key);
    if (!is_new) fail("two variables have the key ", quote(key));
    tf::BundleEntryProto& entry = place->second;
    if (value.dtype() == DType::kString) {
      write_raw(out, strings_entry(value), entry);
      continue;
    }
    describe_tensor(value.dtype(), value.shape(), entry);
    entry.set_offset(static_cast<std::int64_t>(out.size()));
    entry.set_size(static_cast<std::int64_t>(value.byte_size()));
    entry.set_crc32c(masked_crc32c(bytes_of(value)));
    out.write(bytes_of(value));
  }
  for (const auto& [key, raw] : contents.raw) {
    const auto [place, is_new] = entries.try_emplace(key);
    if (!is_new) fail("two tensors have the key ", quote(key));
    write_raw(out, *raw, place->second);
  }
  out.finish();
  return entries;
}

void write_index(OutputFile out, const Entries& entries,
                 const std::optional<tf::StepRecord>& step) {
  tf::BundleHeaderProto header;
  header.set_num_shards(1);
  header.mutable_version()->set_producer(1);
  if (step) *header.mutable_kiln_step() = *step;
  std::map<std::string, std::string> table = {{"", header.SerializeAsString()}};
  for (const auto& [key, entry] : entries) table[key] = entry.SerializeAsString();
  write_table(out, table);
  out.finish();
}

}  // namespace

void write_checkpoint(const Path& prefix, const CheckpointContents& contents) {
  const Path data = data_path(prefix, 0, 1);
  const Path index = index_path(prefix);
  // The index is removed first, since a pending index without pending data counts as committed.
  const auto discard_pending = [&] {
    remove_file(pending(index));
    remove_file(pending(data));
  };
  about_file(prefix, [&] {
    if (current_index(prefix) != index) rename_durably(pending(index), index);
    discard_pending();
    try {
      const Entries entries =
          write_data(OutputFile(pending(data), replaced_by(data, prefix)), contents);
      sync_folder(folder_of(prefix));
      write_index(OutputFile(pending(index), replaced_by(index, prefix)), entries, contents.step);
      sync_folder(folder_of(prefix));
      rename_durably(pending(data), data);
    } catch (...) {
      if (is_file(pending(data))) discard_pending();
      throw;
    }
    rename_durably(pending(index), index);
  });
  for (const Path& shard : existing_data_paths(prefix)) {
    if (shard.filename() != data.filename()) remove_file(shard);
  }
}

}  // namespace kiln::io
