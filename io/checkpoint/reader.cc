#include "io/checkpoint/reader.h"

#include "io/checkpoint/crc32c.h"
#include "io/checkpoint/paths.h"
#include "io/checkpoint/table.h"
#include "io/files/bytes.h"
#include "io/files/file_kind.h"
#include "io/files/proto_file.h"
#include "io/graph/tensor_proto.h"
#include "kiln/io/saver.h"
#include "runtime/tensor/shape_math.h"
#include "runtime/tensor/tensor_access.h"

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
    if (!is_slice) add(key, entry.dtype(), entry.shape(), entry.slices());
  }

  Tensor read_block(const std::string& name, const std::string& stored_key, DType dtype,
                    const Shape& shape) override {
    const auto entry = entries_.find(stored_key);
    about_file(index_path(prefix()), [&] {
      require_intact(entry != entries_.end(), "a slice of ", quote(name), " is missing");
      require_intact(entry->second.shard_id() >= 0 && entry->second.shard_id() < shards_ &&
                         std::cmp_equal(entry->second.size(), byte_size(dtype, shape)),
                     "the entry of ", quote(name), " contradicts itself");
    });
    const Path path = data_path(prefix(), entry->second.shard_id(), shards_);
    return about_file(path, [&] {
      const InputFile file(path);
      check_not_pointer(file, path);
      const auto offset = static_cast<std::uint64_t>(entry->second.offset());
      file.require_range(offset, entry->second.size());
      Tensor tensor = TensorAccess::uninitialized(dtype, shape);
      file.read(offset, tensor.byte_size(), tensor.mutable_data());
      require_intact(masked_crc32c(bytes_of(tensor)) == entry->second.crc32c(), "the checksum of ",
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

// One table, whose values are messages with the tensors' numbers.
class V1Reader : public CheckpointReader {
 public:
  explicit V1Reader(const Path& prefix) : CheckpointReader(prefix) {
    about_file(prefix, [&] {
      table_ = std::make_unique<Table>(prefix);
      const tf::SavedTensorSlices header = find("", "the list of tensors");
      require(header.has_meta(),
              "this is not a V1 checkpoint; a V2 index must be named PREFIX.index");
      for (const auto& tensor : header.meta().tensor()) {
        add(tensor.name(), tensor.type(), tensor.shape(), tensor.slice());
      }
    });
  }

 private:
  tf::SavedTensorSlices find(const std::string& key, std::string_view what) const {
    const std::optional<std::string> value = table_->find(key);
    if (!value) throw DataLossError(cat("the file is damaged: ", what, " is missing"));
    tf::SavedTensorSlices message;
    parse_binary(*value, message);
    return message;
  }

  Tensor read_block(const std::string& name, const std::string& stored_key, DType dtype,
                    const Shape& shape) override {
    return about_file(prefix(), [&] {
      tf::SavedTensorSlices block = find(stored_key, quote(name));
      tf::TensorProto& values = *block.mutable_data()->mutable_data();
      values.set_dtype(dtype_to_proto(dtype));
      shape_to_proto(shape, *values.mutable_tensor_shape());
      require_intact(implied_bytes(values) == 0, quote(name), " has too few values");
      return tensor_from_proto(values);
    });
  }

  std::unique_ptr<Table> table_;
};

}  // namespace

CheckpointReader::CheckpointReader(const Path& prefix)
    : prefix_(prefix), lock_(folder_of(prefix), FolderLock::Mode::kRead) {}

std::unique_ptr<CheckpointReader> CheckpointReader::open(const Path& prefix) {
  if (is_file(prefix) && !is_file(current_index(prefix))) return std::make_unique<V1Reader>(prefix);
  return std::make_unique<V2Reader>(prefix);
}

void CheckpointReader::add(const std::string& key, int dtype, const tf::TensorShapeProto& shape,
                           const google::protobuf::RepeatedPtrField<tf::TensorSliceProto>& slices) {
  StoredTensor& tensor = tensors_[key];
  tensor = {.dtype = dtype_from_proto(dtype), .shape = shape_from_proto(shape), .slices = {}};
  require_intact(tensor.shape.is_fully_defined(), quote(key), " has the shape ", tensor.shape);
  for (const auto& slice : slices) tensor.slices.push_back(Slice::from_proto(tensor.shape, slice));
}

Tensor CheckpointReader::read(const std::string& key) {
  const StoredTensor& stored = tensors_.at(key);
  if (stored.slices.empty()) return read_block(key, key, stored.dtype, stored.shape);
  std::int64_t covered = 0;
  std::map<std::string, std::pair<const Slice*, Tensor>> parts;
  // The parts first, so that the files prove the whole's size before it is allocated.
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

}  // namespace kiln::io

namespace kiln {

NamedTensors read_checkpoint(const std::filesystem::path& checkpoint) {
  const auto reader = io::CheckpointReader::open(io::find_checkpoint(checkpoint));
  NamedTensors tensors;
  for (const auto& [key, stored] : reader->tensors()) {
    if (is_supported(stored.dtype) && !key.starts_with(io::kStreamKeyPrefix)) {
      tensors[key] = reader->read(key);
    }
  }
  return tensors;
}

}  // namespace kiln
