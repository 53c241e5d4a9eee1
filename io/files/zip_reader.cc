// ZipReader: opening an archive, and checking what a member claims before reading it.
#include <zip.h>

#include <algorithm>
#include <new>
#include <utility>

#include "io/files/bytes.h"
#include "io/files/zip_archive.h"

namespace kiln::io {
namespace {

using namespace std::string_view_literals;

// An archive closes with this record, of 22 bytes, and a comment of up to 65,535.
constexpr std::string_view kEndRecordMark = "PK\x05\x06";
constexpr std::size_t kEndRecordBytes = 22;

// Kiln 0.1 flagged every name as UTF-8, and libzip refuses an archive where that is untrue. Names
// are read as plain bytes, so this clears the flag in each directory record that 0.1 wrote.
void clear_utf8_flags_of_kiln_0_1(std::string& bytes, std::size_t end_record) {
  constexpr std::string_view kRecordStart = "PK\x01\x02\x14\0\x14\0\0\x08"sv;  // Up to the flag.
  constexpr std::size_t kDirectoryOffsetField = 16;
  std::size_t at = number_at<std::uint32_t>(bytes, end_record + kDirectoryOffsetField);
  while ((at = bytes.find(kRecordStart, at)) != std::string::npos) {
    bytes[at + kRecordStart.size() - 1] = '\0';
  }
}

[[noreturn]] void throw_unreadable(zip_error_t* error, std::string_view what) {
  const int code = zip_error_code_zip(error);
  if (code == ZIP_ER_MEMORY) throw std::bad_alloc();
  if (code == ZIP_ER_CRC) throw_damaged("its checksum does not match");
  throw_damaged(cat(what, " (", zip_error_strerror(error), ")"));
}

struct ZipError : zip_error_t {
  ZipError() : zip_error_t() { zip_error_init(this); }
  ZipError(const ZipError&) = delete;
  ZipError& operator=(const ZipError&) = delete;
  ~ZipError() { zip_error_fini(this); }
};

}  // namespace

void check_uncompressed_size(std::uint64_t size) {
  if (size > kMaxFileBytes) {
    throw ResourceExhaustedError(cat("the data would take ", format_bytes(size),
                                     " uncompressed, which is past the limit of 2 GiB"));
  }
}

void DiscardZip::operator()(zip* archive) const { zip_discard(archive); }

ZipReader::ZipReader(std::string bytes) : bytes_(std::move(bytes)) {
  const std::size_t end_record = bytes_.rfind(kEndRecordMark);
  require_intact(end_record != std::string::npos, "the archive's directory is missing");
  clear_utf8_flags_of_kiln_0_1(bytes_, end_record);
  // libzip looks for the end record only near the end, so it must not see a long padding.
  const std::size_t size = std::min(bytes_.size(), end_record + kEndRecordBytes + UINT16_MAX);

  ZipError error;
  zip_source_t* source = zip_source_buffer_create(bytes_.data(), size, /*freep=*/0, &error);
  if (source == nullptr) throw std::bad_alloc();
  archive_.reset(zip_open_from_source(source, ZIP_RDONLY, &error));
  if (archive_) return;
  zip_source_free(source);
  throw_unreadable(&error, "the archive's directory is unreadable");
}

std::vector<ZipReader::Member> ZipReader::members() const {
  std::vector<Member> members;
  const auto count = static_cast<std::uint64_t>(zip_get_num_entries(archive_.get(), 0));
  for (std::uint64_t index = 0; index < count; ++index) {
    zip_stat_t status;
    if (zip_stat_index(archive_.get(), index, ZIP_FL_ENC_RAW, &status) != 0) {
      throw_unreadable(zip_get_error(archive_.get()), "the archive's directory is unreadable");
    }
    const bool has_known_method =
        status.comp_method == ZIP_CM_STORE || status.comp_method == ZIP_CM_DEFLATE;
    members.push_back({.name = status.name,
                       .size = status.size,
                       .stored_size = status.comp_size,
                       .index = index,
                       .is_readable = has_known_method && status.encryption_method == ZIP_EM_NONE});
  }
  return members;
}

std::string ZipReader::read(const Member& member) const {
  if (!member.is_readable) {
    throw UnimplementedError("it is encrypted, or compressed other than by deflate");
  }
  // Two bits of deflated data can stand for 258 bytes, and no more.
  constexpr std::uint64_t kMaxExpansion = 1032;
  require_intact(member.stored_size <= bytes_.size(), "it ends too soon");
  require_intact(member.size / kMaxExpansion <= member.stored_size, member.stored_size,
                 " compressed bytes cannot hold the ", member.size, " that it claims");
  check_uncompressed_size(member.size);

  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(
      zip_fopen_index(archive_.get(), member.index, 0), zip_fclose);
  if (!file) throw_unreadable(zip_get_error(archive_.get()), "it is not where the directory says");
  const auto read_into = [&](char* out, std::uint64_t count) {
    const zip_int64_t got = zip_fread(file.get(), out, count);
    if (got < 0) throw_unreadable(zip_file_get_error(file.get()), "its data cannot be read");
    return static_cast<std::uint64_t>(got);
  };
  std::string content(member.size, '\0');
  char past_the_end = 0;  // libzip verifies the checksum when a read meets the end.
  require_intact(read_into(content.data(), content.size()) == content.size() &&
                     read_into(&past_the_end, 1) == 0,
                 "its data does not expand to the size that it claims");
  return content;
}

}  // namespace kiln::io
