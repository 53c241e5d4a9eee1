#include "io/tensorflow/checkpoint/table.h"

#include <leveldb/env.h>
#include <leveldb/iterator.h>
#include <leveldb/options.h>
#include <leveldb/table.h>
#include <leveldb/table_builder.h>

#include <algorithm>

#include "io/files/bytes.h"
#include "io/files/file_kind.h"
#include "io/files/wire_format.h"

namespace kiln::io {
namespace {

using leveldb::Status;

constexpr std::size_t kFooterBytes = 48;
constexpr std::size_t kMagicBytes = 8;
constexpr std::size_t kBlockTrailerBytes = 5;  // How it is compressed, and its checksum.

std::string_view view(const leveldb::Slice& slice) { return {slice.data(), slice.size()}; }

void require_ok(const Status& status) { require_intact(status.ok(), printable(status.ToString())); }

// LevelDB allocates whatever size a compressed block claims to have.
bool expands_plausibly(std::string_view block) {
  constexpr std::uint64_t kMostExpansion = 32;  // Three bytes of Snappy stand for 64 at most.
  if (block[block.size() - kBlockTrailerBytes] == leveldb::kNoCompression) return true;
  std::uint64_t claimed = 0;
  return take_varint(block, claimed) && claimed / kMostExpansion <= block.size();
}

// Gives LevelDB the bytes of the file, followed by `tail`. LevelDB is built without exceptions, so
// none may pass through it.
class TableSource : public leveldb::RandomAccessFile {
 public:
  explicit TableSource(const InputFile& file, std::string tail = {})
      : file_(file), tail_(std::move(tail)) {}

  std::uint64_t size() const { return file_.size() + tail_.size(); }

  Status Read(std::uint64_t offset, std::size_t count, leveldb::Slice* result,
              char* scratch) const override {
    try {
      if (offset < file_.size()) {
        file_.read(offset, count, scratch);
      } else {
        bytes_at(tail_, offset - file_.size(), count).copy(scratch, count);
      }
    } catch (const std::exception&) {
      return Status::Corruption("a block cannot be read");
    }
    const bool is_footer = offset + count == size();
    if (!is_footer && !expands_plausibly({scratch, count})) {
      return Status::Corruption("a block claims an impossible size");
    }
    *result = leveldb::Slice(scratch, count);
    return Status::OK();
  }

 private:
  const InputFile& file_;
  std::string tail_;
};

class StringSink : public leveldb::WritableFile {
 public:
  Status Append(const leveldb::Slice& data) override {
    try {
      bytes_ += view(data);
    } catch (const std::bad_alloc&) {
      return Status::IOError("out of memory");
    }
    return Status::OK();
  }
  Status Close() override { return Status::OK(); }
  Status Flush() override { return Status::OK(); }
  Status Sync() override { return Status::OK(); }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

std::string read_part(const InputFile& file, std::uint64_t offset, std::uint64_t most) {
  std::string bytes(std::min(most, file.size() - offset), '\0');
  file.read(offset, bytes.size(), bytes.data());
  return bytes;
}

struct BlockHandle {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

// Takes a handle off the front of `bytes`, and checks that its block lies within the file.
BlockHandle take_handle(const InputFile& file, std::string_view& bytes) {
  BlockHandle handle;
  require_intact(take_varint(bytes, handle.offset) && take_varint(bytes, handle.size),
                 "the place of a block is unreadable");
  file.require_range(handle.offset, handle.size);
  file.require_range(handle.offset + handle.size, kBlockTrailerBytes + kFooterBytes);
  return handle;
}

std::string encode(BlockHandle handle) {
  std::string bytes;
  append_varint(bytes, handle.offset);
  append_varint(bytes, handle.size);
  return bytes;
}

std::string read_footer(const InputFile& file) {
  std::string footer = read_part(
      file, file.size() - std::min<std::uint64_t>(file.size(), kFooterBytes), kFooterBytes);
  if (footer.size() < kFooterBytes || kind_of(footer) != FileKind::kCheckpointTable) {
    constexpr std::size_t kSample = 4096;
    const std::string start = read_part(file, 0, kSample);
    require_intact(!start.starts_with('\0') || kind_of(start) != FileKind::kUnknown,
                   "its last bytes are missing");
    throw_wrong_kind(start, "a checkpoint");
  }
  return footer;
}

// LevelDB has no call that lists a table's index. So this makes a second index and a footer, to
// follow the file, which describe a table whose only data block is the file's own index block.
// Iterating over that table gives the handle of each of the file's data blocks.
std::string tail_exposing_index(const InputFile& file) {
  const std::string footer = read_footer(file);
  std::string_view handles = footer;
  take_handle(file, handles);
  const std::string index = encode(take_handle(file, handles));
  std::string tail = {0, 0, static_cast<char>(index.size())};  // An entry with an empty key.
  tail += index;
  append_number<std::uint32_t>(tail, 0);  // Its offset,
  append_number<std::uint32_t>(tail, 1);  // and the count of such offsets.
  std::string new_footer = encode({}) + encode({file.size(), tail.size()});
  new_footer.resize(kFooterBytes - kMagicBytes);
  tail.append(kBlockTrailerBytes, '\0');
  return tail + new_footer + footer.substr(kFooterBytes - kMagicBytes);
}

std::unique_ptr<leveldb::Table> open_table(TableSource& source, bool verify_index) {
  leveldb::Options options;
  options.paranoid_checks = verify_index;
  leveldb::Table* table = nullptr;
  const Status status = leveldb::Table::Open(options, &source, source.size(), &table);
  std::unique_ptr<leveldb::Table> owned(table);
  require_ok(status);
  return owned;
}

std::unique_ptr<leveldb::Iterator> iterate(const leveldb::Table& table) {
  leveldb::ReadOptions options;
  options.verify_checksums = true;
  return std::unique_ptr<leveldb::Iterator>(table.NewIterator(options));
}

void visit_all(const leveldb::Table& table,
               FunctionRef<void(std::string_view, std::string_view)> visit) {
  const auto entry = iterate(table);
  for (entry->SeekToFirst(); entry->Valid() && entry->status().ok(); entry->Next()) {
    visit(view(entry->key()), view(entry->value()));
  }
  require_ok(entry->status());
}

// The blocks must follow one another, so that a small file cannot list one a million times.
void check_index(const InputFile& file) {
  TableSource source(file, tail_exposing_index(file));
  std::uint64_t end = 0;
  visit_all(*open_table(source, false), [&](std::string_view /*key*/, std::string_view value) {
    const BlockHandle block = take_handle(file, value);
    require_intact(block.offset >= end, "its blocks overlap");
    end = block.offset + block.size + kBlockTrailerBytes;
  });
}

}  // namespace

struct Table::Impl {
  explicit Impl(const Path& path) : file(path), source(file) {}

  InputFile file;
  TableSource source;
  std::unique_ptr<leveldb::Table> table;
};

Table::Table(const Path& path) : impl_(std::make_unique<Impl>(path)) {
  check_index(impl_->file);
  impl_->table = open_table(impl_->source, true);
}

Table::~Table() = default;

std::optional<std::string> Table::find(std::string_view key) const {
  const auto entry = iterate(*impl_->table);
  entry->Seek(leveldb::Slice(key.data(), key.size()));
  require_ok(entry->status());
  if (!entry->Valid() || view(entry->key()) != key) return std::nullopt;
  return entry->value().ToString();
}

void Table::for_each(FunctionRef<void(std::string_view, std::string_view)> visit) const {
  visit_all(*impl_->table, visit);
}

void write_table(OutputFile& out, const std::map<std::string, std::string>& entries) {
  leveldb::Options options;
  options.compression = leveldb::kNoCompression;  // Not every build of TensorFlow has Snappy.
  StringSink sink;
  leveldb::TableBuilder builder(options, &sink);
  for (const auto& [key, value] : entries) builder.Add(key, value);
  if (!builder.Finish().ok()) throw std::bad_alloc();
  out.write(sink.bytes());
}

}  // namespace kiln::io
