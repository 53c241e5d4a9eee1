#include "io/checkpoint/table.h"

#include <leveldb/env.h>
#include <leveldb/iterator.h>
#include <leveldb/options.h>
#include <leveldb/table.h>
#include <leveldb/table_builder.h>

#include <algorithm>

#include "io/files/bytes.h"
#include "io/files/file_kind.h"

namespace kiln::io {
namespace {

using leveldb::Slice;
using leveldb::Status;

constexpr std::size_t kFooterBytes = 48;
constexpr std::size_t kBlockTrailerBytes = 5;

std::string_view view(const Slice& slice) { return {slice.data(), slice.size()}; }

void check(const Status& status) { require_intact(status.ok(), printable(status.ToString())); }

// LevelDB is built without exceptions, so none may pass through it.
class Source : public leveldb::RandomAccessFile {
 public:
  explicit Source(const InputFile& file) : file_(file) {}

  Status Read(std::uint64_t offset, std::size_t count, Slice* result,
              char* scratch) const override {
    // Only a block's size that overflowed gives so small a count.
    if (count < kBlockTrailerBytes) return Status::Corruption("bad block size");
    try {
      file_.read(offset, count, scratch);
    } catch (const std::exception&) {
      return Status::Corruption("a block cannot be read");
    }
    *result = Slice(scratch, count);
    return Status::OK();
  }

 private:
  const InputFile& file_;
};

class StringSink : public leveldb::WritableFile {
 public:
  Status Append(const Slice& data) override {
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

// No checksum covers the footer, and LevelDB allocates whatever size it finds there.
void check_footer(const InputFile& file) {
  const std::string footer = read_part(
      file, file.size() - std::min<std::uint64_t>(file.size(), kFooterBytes), kFooterBytes);
  if (footer.size() < kFooterBytes || kind_of(footer) != FileKind::kCheckpointTable) {
    constexpr std::size_t kSample = 4096;
    const std::string start = read_part(file, 0, kSample);
    require_intact(!start.starts_with('\0'), "its last bytes are missing");
    throw_wrong_kind(start, "a checkpoint");
  }
  std::string_view rest = footer;
  for (int block = 0; block < 2; ++block) {
    std::uint64_t offset = 0;
    std::uint64_t size = 0;
    require_intact(take_varint(rest, offset) && take_varint(rest, size),
                   "its footer is unreadable");
    file.require_range(offset, size);
  }
}

}  // namespace

struct Table::Impl {
  explicit Impl(const Path& path) : file(path), source(file) {}

  std::unique_ptr<leveldb::Iterator> iterator() const {
    leveldb::ReadOptions options;
    options.verify_checksums = true;
    return std::unique_ptr<leveldb::Iterator>(table->NewIterator(options));
  }

  InputFile file;
  Source source;
  std::unique_ptr<leveldb::Table> table;
};

Table::Table(const Path& path) : impl_(std::make_unique<Impl>(path)) {
  check_footer(impl_->file);
  leveldb::Options options;
  options.paranoid_checks = true;
  leveldb::Table* table = nullptr;
  const Status status = leveldb::Table::Open(options, &impl_->source, impl_->file.size(), &table);
  impl_->table.reset(table);
  check(status);
}

Table::~Table() = default;

std::optional<std::string> Table::find(std::string_view key) const {
  const auto entry = impl_->iterator();
  entry->Seek(Slice(key.data(), key.size()));
  check(entry->status());
  if (!entry->Valid() || view(entry->key()) != key) return std::nullopt;
  return entry->value().ToString();
}

void Table::for_each(FunctionRef<void(std::string_view, std::string_view)> visit) const {
  const auto entry = impl_->iterator();
  for (entry->SeekToFirst(); entry->Valid() && entry->status().ok(); entry->Next()) {
    visit(view(entry->key()), view(entry->value()));
  }
  check(entry->status());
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
