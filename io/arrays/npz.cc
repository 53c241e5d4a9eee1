// read_npz() and write_npz(). A .npz file is a zip archive of .npy files.
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "io/arrays/npy.h"
#include "io/files/bytes.h"
#include "io/files/file_kind.h"
#include "io/files/zip_archive.h"
#include "kiln/io/npy.h"
#include "runtime/base/warning.h"

namespace kiln::io {
namespace {

using Member = ZipReader::Member;

constexpr std::string_view kSuffix = ".npy";
constexpr std::uint64_t kMaxArchiveBytes = std::uint64_t{1} << 32;

// Folders, and the notes on them that macOS adds to an archive.
bool is_bookkeeping(std::string_view name) {
  return name.ends_with('/') || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store");
}

// Adds the names of other files to `skipped`.
std::vector<Member> list_arrays(const ZipReader& archive, std::vector<std::string>& skipped) {
  std::vector<Member> members;
  for (Member& member : archive.members()) {
    if (is_bookkeeping(member.name)) continue;
    if (member.name.ends_with(kSuffix)) {
      members.push_back(std::move(member));
    } else {
      skipped.push_back(cat(quote(member.name), ", which is not a .npy file"));
    }
  }
  require(!members.empty() || skipped.empty(), "this is a zip archive with no .npy file in it");
  return members;
}

// Says in `skipped` what is left out, and why.
NamedTensors decode_npz(std::string file, bool keep_dtypes, std::vector<std::string>& skipped) {
  if (kind_of(file) != FileKind::kZip) throw_wrong_kind(file, "a .npz file");
  const ZipReader archive(std::move(file));
  const std::vector<Member> members = list_arrays(archive, skipped);
  std::uint64_t total = 0;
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
      const std::string bytes = archive.read(member);
      if (const std::optional<std::string> elements = unsupported_elements(bytes, !keep_dtypes)) {
        skipped.push_back(cat(quote(name), ", which holds ", *elements));
      } else {
        tensors[name] = keep_dtypes ? decode_npy(bytes) : widened_array(decode_npy(bytes));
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

void write_archive(OutputFile& out, const NamedTensors& tensors, bool compressed) {
  constexpr std::size_t kMostHeaderBytes = 1024;  // Of the .npy header and the archive's records.
  std::uint64_t total = 0;
  std::map<std::string, EncodedNpy> arrays;
  for (const auto& [name, tensor] : tensors) {
    const EncodedNpy& array = arrays[name] = encode_npy(tensor);
    total += array.elements.byte_size() + (2 * name.size()) + kMostHeaderBytes;
  }
  if (total >= kMaxArchiveBytes || tensors.size() >= UINT16_MAX) {
    throw ResourceExhaustedError("a .npz file is limited to 4 GiB and 65,534 arrays");
  }
  std::vector<ZipInput> inputs;
  inputs.reserve(tensors.size());
  for (const auto& [name, array] : arrays) {
    inputs.push_back(
        {.name = cat(name, kSuffix), .header = array.header, .body = bytes_of(array.elements)});
  }
  write_zip(out, inputs, compressed);
}

}  // namespace
}  // namespace kiln::io

namespace kiln {

NamedTensors read_npz(const std::filesystem::path& file, const ReadNpzOptions& options) {
  std::vector<std::string> skipped;
  NamedTensors tensors = io::about_file(
      file, [&] { return io::decode_npz(io::read_file(file), options.keep_dtypes, skipped); });
  for (const std::string& entry : skipped) {
    const std::string warning = cat(printable(file.string()), ": left out ", entry);
    if (options.on_warning) {
      options.on_warning(warning);
    } else {
      print_warning(warning);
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
