#include "io/tensorflow/checkpoint/reader.h"

#include <deque>
#include <span>

#include "io/files/bytes.h"
#include "io/files/crc32c.h"
#include "io/files/file_kind.h"
#include "io/tensorflow/checkpoint/paths.h"
#include "io/tensorflow/checkpoint/table.h"
#include "io/tensorflow/format/proto_file.h"
#include "io/tensorflow/format/tensor_proto.h"
#include "runtime/base/pages.h"
#include "runtime/tensor/shape_math.h"

namespace kiln::io {
namespace {

// An index, and shards that hold the tensors' bytes.
class V2Reader : public CheckpointReader {
 public:
  explicit V2Reader(const Path& prefix) : CheckpointReader(prefix) {
    const Path index = current_index(prefix);
    about_file(index, [&] {
      Table(index).for_each([&](std::string_view key, std::string_view value) {
        if (key.empty()) {
          read_header(value);
        } else {
          read_entry(std::string(key), value);
        }
      });
      require_intact(shards_ > 0, "it has no header");
    });
  }

  RawEntries read_raw(const std::string& key) override {
    RawEntries raw = {{key, read_raw_entry(key, key)}};
    for (const Slice& slice : tensors().at(key).slices) {
      const std::string stored_key = slice.key(key);
      if (!raw.contains(stored_key)) raw[stored_key] = read_raw_entry(key, stored_key);
    }
    return raw;
  }

 private:
  void read_header(std::string_view value) {
    tf::BundleHeaderProto header;
    parse_binary(value, header);
    if (header.endianness() != 0) throw UnimplementedError("it is from a big-endian machine");
    shards_ = header.num_shards();
  }

  void read_entry(const std::string& key, std::string_view value) {
    tf::BundleEntryProto& entry = entries_[key];
    parse_binary(value, entry);
    const bool is_slice = key.front() == '\0';
    if (!is_slice) add(key, entry.dtype(), entry.shape(), entry.slices()).checksum = entry.crc32c();
  }

  const tf::BundleEntryProto& find_entry(const std::string& name,
                                         const std::string& stored_key) const {
    const auto entry = entries_.find(stored_key);
    about_file(index_path(prefix()), [&] {
      require_intact(entry != entries_.end(), "a slice of ", quote(name), " is missing");
      require_intact(entry->second.shard_id() >= 0 && entry->second.shard_id() < shards_,
                     "the entry of ", quote(name), " names a shard that does not exist");
    });
    return entry->second;
  }

  // Calls `read` with the entry's shard, which has the entry's bytes, and with their offset.
  template <class Read>
  auto read_from_shard(const tf::BundleEntryProto& entry, const Read& read) const {
    const Path path = data_path(prefix(), entry.shard_id(), shards_);
    return about_file(path, [&] {
      const InputFile file(path);
      check_not_pointer(file, path);
      const auto offset = static_cast<std::uint64_t>(entry.offset());
      file.require_range(offset, entry.size());
      return read(file, offset);
    });
  }

  std::shared_ptr<const RawEntry> read_raw_entry(const std::string& name,
                                                 const std::string& stored_key) const {
    auto raw = std::make_shared<RawEntry>();
    raw->entry = find_entry(name, stored_key);
    read_from_shard(raw->entry, [&](const InputFile& file, std::uint64_t offset) {
      raw->bytes.resize(raw->entry.size());
      file.read(offset, raw->bytes.size(), raw->bytes.data());
    });
    return raw;
  }

  Tensor read_block(const std::string& name, const std::string& stored_key, DType dtype,
                    const Shape& shape) override {
    const tf::BundleEntryProto& entry = find_entry(name, stored_key);
    if (dtype == DType::kString) {
      const auto raw = read_raw_entry(name, stored_key);
      return about_file(data_path(prefix(), entry.shard_id(), shards_),
                        [&] { return strings_in(*raw, shape, name); });
    }
    about_file(index_path(prefix()), [&] {
      require_intact(std::cmp_equal(entry.size(), byte_size(dtype, shape)), "the entry of ",
                     quote(name), " contradicts itself");
    });
    return read_from_shard(entry, [&](const InputFile& file, std::uint64_t offset) {
      Tensor tensor = tensor_for_bytes(dtype, shape);
      map_pages_now(tensor.mutable_data(), tensor.byte_size());
      file.read(offset, tensor.byte_size(), tensor.mutable_data());
      require_intact(masked_crc32c(bytes_of(tensor)) == entry.crc32c(), "the checksum of ",
                     quote(name), " does not match");
      normalize_bools(tensor);
      return tensor;
    });
  }

  // Repositories often keep the index in Git and only the data in LFS.
  static void check_not_pointer(const InputFile& file, const Path& path) {
    constexpr std::uint64_t kLargestPointer = 1024;
    if (file.size() > kLargestPointer) return;
    const std::string bytes = read_file(path);
    if (kind_of(bytes) == FileKind::kLfsPointer) throw_wrong_kind(bytes, "a checkpoint's data");
  }

  int shards_ = 0;
  std::map<std::string, tf::BundleEntryProto> entries_;
};

// A table for each shard, whose values are messages with the tensors' numbers.
class V1Reader : public CheckpointReader {
 public:
  V1Reader(const Path& prefix, const std::vector<Path>& files) : CheckpointReader(prefix) {
    for (const Path& file : files) about_file(file, [&] { add_shard(file); });
  }

  RawEntries read_raw(const std::string& /*key*/) override { return {}; }

 private:
  struct Shard {
    explicit Shard(const Path& file) : path(file), table(file) {}

    tf::SavedTensorSlices find(const std::string& key, std::string_view what) const {
      const std::optional<std::string> value = table.find(key);
      if (!value) throw DataLossError(cat("the file is damaged: ", what, " is missing"));
      tf::SavedTensorSlices message;
      parse_binary(*value, message);
      return message;
    }

    Path path;
    Table table;
  };

  void add_shard(const Path& file) {
    const Shard& shard = shards_.emplace_back(file);
    const tf::SavedTensorSlices header = shard.find("", "the list of tensors");
    require(header.has_meta(),
            "this is not a V1 checkpoint; a V2 index must be named PREFIX.index");
    for (const auto& tensor : header.meta().tensor()) {
      require_intact(!tensor.slice().empty(), quote(tensor.name()), " has no values");
      const StoredTensor& stored =
          add(tensor.name(), tensor.type(), tensor.shape(), tensor.slice());
      for (const Slice& slice : std::span(stored.slices).last(tensor.slice_size())) {
        const Shard* first = shard_of_.try_emplace(slice.key(tensor.name()), &shard).first->second;
        require_intact(first == &shard, "it repeats ", quote(tensor.name()), " from ",
                       printable(first->path.filename().string()));
      }
    }
  }

  Tensor read_block(const std::string& name, const std::string& stored_key, DType dtype,
                    const Shape& shape) override {
    const Shard& shard = *shard_of_.at(stored_key);
    return about_file(shard.path, [&] {
      tf::SavedTensorSlices block = shard.find(stored_key, quote(name));
      tf::TensorProto& values = *block.mutable_data()->mutable_data();
      values.set_dtype(dtype_to_proto(dtype));
      shape_to_proto(shape, *values.mutable_tensor_shape());
      require_intact(implied_bytes(values) == 0, quote(name), " has too few values");
      return tensor_from_proto(values);
    });
  }

  std::deque<Shard> shards_;
  std::map<std::string, const Shard*> shard_of_;  // By each slice's key.
};

}  // namespace

CheckpointReader::CheckpointReader(const Path& prefix)
    : prefix_(prefix), lock_(folder_of(prefix), FolderLock::Mode::kRead) {}

std::unique_ptr<CheckpointReader> CheckpointReader::open(const Path& prefix) {
  if (!is_file(current_index(prefix))) {
    const std::vector<Path> files = v1_files(prefix);
    if (!files.empty()) return std::make_unique<V1Reader>(prefix, files);
  }
  return std::make_unique<V2Reader>(prefix);
}

StoredTensor& CheckpointReader::add(
    const std::string& key, int dtype, const tf::TensorShapeProto& shape,
    const google::protobuf::RepeatedPtrField<tf::TensorSliceProto>& slices) {
  const StoredTensor described{
      .dtype = dtype_from_proto(dtype), .shape = shape_from_proto(shape), .slices = {}};
  require_intact(described.shape.is_fully_defined(), quote(key), " has the shape ",
                 described.shape);
  StoredTensor& tensor = tensors_.try_emplace(key, described).first->second;
  require_intact(tensor.dtype == described.dtype && tensor.shape == described.shape,
                 "the slices of ", quote(key), " disagree on its dtype or shape");
  for (const auto& slice : slices) tensor.slices.push_back(Slice::from_proto(tensor.shape, slice));
  return tensor;
}

std::optional<tf::TrackableObjectGraph> CheckpointReader::read_object_graph() {
  const std::string key(kObjectGraphKey);
  const RawEntries raw = tensors_.contains(key) ? read_raw(key) : RawEntries();
  if (raw.empty()) return std::nullopt;
  tf::TrackableObjectGraph objects;
  about_file(prefix_,
             [&] { parse_binary(strings_in(*raw.at(key), {}, key).item<std::string>(), objects); });
  return objects;
}

Tensor CheckpointReader::read(const std::string& key) {
  const StoredTensor& stored = tensors_.at(key);
  if (stored.slices.empty()) return read_block(key, key, stored.dtype, stored.shape);
  std::int64_t covered = 0;
  std::map<std::string, std::pair<const Slice*, Tensor>> parts;
  // Reading the parts before allocating the whole proves that the files hold as much as they claim.
  for (const Slice& slice : stored.slices) {
    const std::string stored_key = slice.key(key);
    if (parts.contains(stored_key)) continue;
    const Tensor part = read_block(key, stored_key, stored.dtype, slice.shape());
    if (part.shape() == stored.shape) return part;
    covered += part.num_elements();
    parts.try_emplace(stored_key, &slice, part);
  }
  about_file(prefix_, [&] {
    require_intact(covered == stored.shape.num_elements(), "the slices of ", quote(key),
                   " do not make up its shape ", stored.shape);
  });
  Tensor whole(stored.dtype, stored.shape);
  for (const auto& [stored_key, part] : parts) part.first->paste(part.second, whole);
  return whole;
}

Tensor CheckpointReader::read(const std::string& key, const Slice& wanted) {
  const StoredTensor& stored = tensors_.at(key);
  const Shape shape = wanted.shape();
  if (stored.slices.empty()) return shape == stored.shape ? read(key) : wanted.cut_from(read(key));
  std::int64_t covered = 0;
  std::map<std::string, std::pair<Slice, Tensor>> parts;
  for (const Slice& slice : stored.slices) {
    const std::optional<Slice> place = wanted.overlap_with(slice);
    const std::optional<Slice> source = slice.overlap_with(wanted);
    const std::string stored_key = slice.key(key);
    if (!place || !source || parts.contains(stored_key)) continue;
    Tensor part = read_block(key, stored_key, stored.dtype, slice.shape());
    if (source->shape() != part.shape()) part = source->cut_from(part);
    if (part.shape() == shape) return part;
    covered += part.num_elements();
    parts.try_emplace(stored_key, *place, part);
  }
  about_file(prefix_, [&] {
    require(covered == shape.num_elements(),
            "Does not have sufficient slices for partitioned tensor ", quote(key));
  });
  Tensor result(stored.dtype, shape);
  for (const auto& [stored_key, part] : parts) part.first.paste(part.second, result);
  return result;
}

}  // namespace kiln::io
