#include "io/files/records.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "io/files/bytes.h"
#include "io/files/crc32c.h"
#include "io/files/system_call.h"

namespace kiln::io {
namespace {

using RecordLength = std::uint64_t;
using RecordChecksum = std::uint32_t;

// Whether `bytes` end with the checksum of what comes before it.
bool ends_with_its_checksum(std::string_view bytes) {
  const std::size_t size = bytes.size() - sizeof(RecordChecksum);
  return masked_crc32c(bytes.substr(0, size)) == number_at<RecordChecksum>(bytes, size);
}

std::string framed_as_record(std::string_view data) {
  std::string record;
  record.reserve(kRecordHeaderBytes + data.size() + sizeof(RecordChecksum));
  append_number<RecordLength>(record, data.size());
  append_number<RecordChecksum>(record, masked_crc32c(record));
  record += data;
  append_number<RecordChecksum>(record, masked_crc32c(data));
  return record;
}

}  // namespace

bool starts_with_record(std::string_view bytes) {
  return bytes.size() >= kRecordHeaderBytes &&
         ends_with_its_checksum(bytes.substr(0, kRecordHeaderBytes));
}

RecordReader::RecordReader(const InputFile& file)
    : read_([&file](std::uint64_t offset, std::size_t count, char* out) {
        file.read(offset, count, out);
      }),
      size_(file.size()) {}

RecordReader::RecordReader(std::string_view bytes)
    : read_([bytes](std::uint64_t offset, std::size_t count, char* out) {
        bytes.copy(out, count, offset);
      }),
      size_(bytes.size()) {}

std::optional<std::string> RecordReader::next() {
  constexpr std::size_t kFrameBytes = kRecordHeaderBytes + sizeof(RecordChecksum);
  if (size_ - offset_ < kFrameBytes) return std::nullopt;
  const std::string header = read(offset_, kRecordHeaderBytes);
  if (!starts_with_record(header)) {
    if (only_zeros_remain()) return std::nullopt;
    throw_damaged(cat("the length of the record at byte ", offset_, " has a wrong checksum"));
  }
  const auto length = number_at<RecordLength>(header, 0);
  if (length > size_ - offset_ - kFrameBytes) return std::nullopt;
  if (length > kMaxFileBytes) {
    throw ResourceExhaustedError(cat("the record at byte ", offset_, " takes ",
                                     format_bytes(length), ", which is past the limit of 2 GiB"));
  }
  std::string data = read(offset_ + kRecordHeaderBytes, length + sizeof(RecordChecksum));
  require_intact(ends_with_its_checksum(data), "the record at byte ", offset_,
                 " has a wrong checksum");
  data.resize(length);
  offset_ += kFrameBytes + length;
  return data;
}

std::string RecordReader::read(std::uint64_t offset, std::size_t count) const {
  std::string bytes(count, '\0');
  read_(offset, count, bytes.data());
  return bytes;
}

// After a crash, a file system may give zeros for the blocks that it had not yet written.
bool RecordReader::only_zeros_remain() const {
  constexpr std::uint64_t kBlockBytes = std::uint64_t{1} << 16;
  for (std::uint64_t at = offset_; at < size_; at += kBlockBytes) {
    const std::string block = read(at, std::min(kBlockBytes, size_ - at));
    if (block.find_first_not_of('\0') != std::string::npos) return false;
  }
  return true;
}

std::optional<RecordWriter> RecordWriter::create(const Path& path) {
  const int descriptor = try_open(path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND);
  if (descriptor >= 0) return RecordWriter(Descriptor(descriptor));
  if (errno != EEXIST) throw_system_error("create the file");
  return std::nullopt;
}

void RecordWriter::append(std::string_view data) {
  const std::string record = framed_as_record(data);
  const int file = descriptor_.get();
  const off_t start = ::lseek(file, 0, SEEK_END);
  try {
    write_all(descriptor_, record);
  } catch (...) {
    is_torn_ = uninterrupted([&] { return ::ftruncate(file, start); }) != 0;
    throw;
  }
}

bool RecordWriter::is_usable() const {
  struct stat status = {};
  return !is_torn_ && ::fstat(descriptor_.get(), &status) == 0 && status.st_nlink > 0;
}

void RecordWriter::sync() const { sync_to_disk(descriptor_, "write the file"); }

}  // namespace kiln::io
