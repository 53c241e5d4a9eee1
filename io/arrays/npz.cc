// A .npz file is a zip archive of .npy files. Offsets are those of the zip format's records.
#include <absl/strings/str_join.h>

#include <cstdint>
#include <cstdio>
#include <limits>
#include <optional>
#include <vector>

#include "io/arrays/npy.h"
#include "io/files/bytes.h"
#include "io/files/gzip.h"
#include "io/files/file_kind.h"
#include "kiln/io/npy.h"

namespace kiln::io {
namespace {

using U16 = std::uint16_t;
using U32 = std::uint32_t;
using U64 = std::uint64_t;

constexpr std::string_view kLocalRecord = "PK\x03\x04";
constexpr std::string_view kDirectoryRecord = "PK\x01\x02";
constexpr std::string_view kEndRecord = "PK\x05\x06";
constexpr std::string_view kEnd64Locator = "PK\x06\x07";
constexpr std::string_view kSuffix = ".npy";
constexpr U16 kStored = 0;
constexpr U16 kDeflated = 8;
constexpr U32 kSeeZip64 = 0xFFFFFFFF;
constexpr U64 kMaxArchiveBytes = U64{1} << 32;

struct Member {
  std::string name;
  U16 method = kStored;
  U32 checksum = 0;
  U64 stored_size = 0;
  U64 size = 0;
  U64 offset = 0;
};

void read_zip64_sizes(std::string_view extras, Member& member) {
  constexpr U16 kZip64Extra = 1;
  while (extras.size() >= 4) {
    const std::string_view extra = bytes_at(extras, 4, number_at<U16>(extras, 2));
    if (number_at<U16>(extras, 0) == kZip64Extra) {
      std::size_t at = 0;
      for (U64* field : {&member.size, &member.stored_size, &member.offset}) {
        if (*field != kSeeZip64) continue;
        *field = number_at<U64>(extra, at);
        at += sizeof(U64);
      }
    }
    extras.remove_prefix(4 + extra.size());
  }
}

std::string_view find_directory(std::string_view zip) {
  const std::size_t end = zip.rfind(kEndRecord);
  require_intact(end != std::string_view::npos, "the archive's directory is missing");
  if (end >= 20 && zip.substr(end - 20).starts_with(kEnd64Locator)) {
    const std::string_view end64 = bytes_at(zip, number_at<U64>(zip, end - 12), 56);
    return bytes_at(zip, number_at<U64>(end64, 48), number_at<U64>(end64, 40));
  }
  return bytes_at(zip, number_at<U32>(zip, end + 16), number_at<U32>(zip, end + 12));
}

// Folders, and the notes on them that macOS adds to an archive.
bool is_bookkeeping(std::string_view name) {
  return name.ends_with('/') || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store");
}

// Adds the names of other files to `skipped`.
std::vector<Member> list_arrays(std::string_view zip, std::vector<std::string>& skipped) {
  std::vector<Member> members;
  for (std::string_view rest = find_directory(zip); !rest.empty();) {
    require_intact(rest.starts_with(kDirectoryRecord), "the archive's directory is unreadable");
    const std::string_view name = bytes_at(rest, 46, number_at<U16>(rest, 28));
    const std::string_view extras = bytes_at(rest, 46 + name.size(), number_at<U16>(rest, 30));
    Member member{.name = std::string(name),
                  .method = number_at<U16>(rest, 10),
                  .checksum = number_at<U32>(rest, 16),
                  .stored_size = number_at<U32>(rest, 20),
                  .size = number_at<U32>(rest, 24),
                  .offset = number_at<U32>(rest, 42)};
    read_zip64_sizes(extras, member);
    const std::size_t length = 46 + name.size() + extras.size() + number_at<U16>(rest, 32);
    rest.remove_prefix(bytes_at(rest, 0, length).size());
    if (is_bookkeeping(name)) continue;
    if (name.ends_with(kSuffix)) {
      members.push_back(std::move(member));
    } else {
      skipped.push_back(cat(quote(name), ", which is not a .npy file"));
    }
  }
  require(!members.empty() || skipped.empty(), "this is a zip archive with no .npy file in it");
  return members;
}

// The member's bytes, which lie in `zip` or else in `expanded`.
std::string_view read_member(std::string_view zip, const Member& member, std::string& expanded) {
  const std::string_view record = bytes_at(zip, member.offset, 30);
  require_intact(record.starts_with(kLocalRecord), "the array is not where the directory says");
  const bool encrypted = (number_at<U16>(record, 6) & 1) != 0;
  if (encrypted || (member.method != kStored && member.method != kDeflated)) {
    throw UnimplementedError("the array is encrypted, or compressed other than by deflate");
  }
  const U64 start = member.offset + 30 + number_at<U16>(record, 26) + number_at<U16>(record, 28);
  std::string_view bytes = bytes_at(zip, start, member.stored_size);
  if (member.method == kDeflated) {
    expanded = inflate_exactly(bytes, member.size);
    bytes = expanded;
  }
  require_intact(zip_checksum(bytes) == member.checksum, "the array's checksum does not match");
  return bytes;
}

// Says in `skipped` what is left out, and why.
NamedTensors decode_npz(std::string_view zip, std::vector<std::string>& skipped) {
  if (kind_of(zip) != FileKind::kZip) throw_wrong_kind(zip, "a .npz file");
  const std::vector<Member> members = list_arrays(zip, skipped);
  U64 total = 0;
  for (const Member& member : members) {
    total += std::min(std::max(member.size, member.stored_size), kMaxArchiveBytes);
    if (total >= kMaxArchiveBytes) {
      throw ResourceExhaustedError("the arrays would expand past the limit of 4 GiB");
    }
  }
  NamedTensors tensors;
  for (const Member& member : members) {
    const std::string name = member.name.substr(0, member.name.size() - kSuffix.size());
    about_file(member.name, [&] {
      std::string expanded;
      const std::string_view bytes = read_member(zip, member, expanded);
      if (const std::optional<std::string> elements = unsupported_elements(bytes)) {
        skipped.push_back(cat(quote(name), ", which holds ", *elements));
      } else {
        tensors[name] = decode_npy(bytes);
      }
    });
  }
  if (tensors.empty() && !skipped.empty()) {
    throw UnimplementedError(cat("the archive has no array of real numbers or bools, only ",
                                 absl::StrJoin(skipped, "; "),
                                 ". Load it in Python, and save its numbers with numpy.savez"));
  }
  return tensors;
}

// The fields that a member's own record and its record in the directory share.
std::string shared_fields(const Member& member) {
  constexpr U16 kVersionNeeded = 20;
  constexpr U16 kUtf8Names = 0x800;
  constexpr U32 kStartOf1980 = 0x00210000;  // So that equal arrays give equal files.
  std::string fields;
  append_number<U16>(fields, kVersionNeeded);
  append_number<U16>(fields, kUtf8Names);
  append_number<U16>(fields, member.method);
  append_number<U32>(fields, kStartOf1980);
  append_number<U32>(fields, member.checksum);
  append_number<U32>(fields, member.stored_size);
  append_number<U32>(fields, member.size);
  append_number<U16>(fields, member.name.size());
  append_number<U16>(fields, 0);  // No extras.
  return fields;
}

// Returns the member's record for the directory.
std::string write_member(OutputFile& out, const std::string& name, const Tensor& tensor,
                         bool compressed) {
  require(name.size() + kSuffix.size() <= std::numeric_limits<U16>::max(), "the name ", quote(name),
          " is too long");
  std::string bytes = npy_header(tensor);
  bytes += bytes_of(tensor);
  Member member{.name = cat(name, kSuffix),
                .method = compressed ? kDeflated : kStored,
                .checksum = zip_checksum(bytes),
                .size = bytes.size(),
                .offset = out.size()};
  if (compressed) bytes = deflate_bytes(bytes);
  member.stored_size = bytes.size();
  const std::string fields = shared_fields(member);
  out.write(cat(kLocalRecord, fields, member.name));
  out.write(bytes);

  std::string record = cat(kDirectoryRecord, fields.substr(0, 2), fields);
  record.append(10, '\0');  // No comment, disk number or attributes.
  append_number<U32>(record, member.offset);
  return record + member.name;
}

void write_archive(OutputFile& out, const NamedTensors& tensors, bool compressed) {
  U64 total = 0;
  for (const auto& [name, tensor] : tensors) total += tensor.byte_size() + (2 * name.size()) + 1024;
  if (total >= kMaxArchiveBytes || tensors.size() >= std::numeric_limits<U16>::max()) {
    throw ResourceExhaustedError("a .npz file is limited to 4 GiB and 65,534 arrays");
  }
  std::string directory;
  for (const auto& [name, tensor] : tensors) {
    directory += write_member(out, name, tensor, compressed);
  }
  std::string end(kEndRecord);
  append_number<U32>(end, 0);  // Disk numbers.
  append_number<U16>(end, tensors.size());
  append_number<U16>(end, tensors.size());
  append_number<U32>(end, directory.size());
  append_number<U32>(end, out.size());
  append_number<U16>(end, 0);  // No comment.
  out.write(directory);
  out.write(end);
}

}  // namespace
}  // namespace kiln::io

namespace kiln {

NamedTensors read_npz(const std::filesystem::path& file, const ReadNpzOptions& options) {
  std::vector<std::string> skipped;
  NamedTensors tensors =
      io::about_file(file, [&] { return io::decode_npz(io::read_file(file), skipped); });
  for (const std::string& entry : skipped) {
    const std::string warning = cat(printable(file.string()), ": left out ", entry);
    if (options.on_warning) {
      options.on_warning(warning);
    } else {
      std::fputs(cat("kiln: warning: ", warning, "\n").c_str(), stderr);
    }
  }
  return tensors;
}

void write_npz(const std::filesystem::path& file, const NamedTensors& tensors,
               const NpzOptions& options) {
  io::about_file(file, [&] {
    io::AtomicFile output(file);
    io::write_archive(output.out(), tensors, options.compressed);
    output.commit();
  });
}

}  // namespace kiln
