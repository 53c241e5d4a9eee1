// Zip archives, through libzip.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "io/files/file.h"

struct zip;

namespace kiln::io {

// Throws ResourceExhaustedError for a member that would be past kMaxFileBytes once expanded.
void check_uncompressed_size(std::uint64_t size);

// Frees one of libzip's archives without writing it.
struct DiscardZip {
  void operator()(zip* archive) const;
};

// An archive in memory. Damage is a DataLossError.
class ZipReader {
 public:
  // A file in the archive, as the archive's directory describes it.
  struct Member {
    std::string name;
    std::uint64_t size = 0;
    std::uint64_t stored_size = 0;  // Its size in the archive, where it may be compressed.
    std::uint64_t index = 0;
    bool is_readable = false;  // Not encrypted, and either stored as it is or deflated.
  };

  explicit ZipReader(std::string bytes);
  ZipReader(const ZipReader&) = delete;
  ZipReader& operator=(const ZipReader&) = delete;

  std::vector<Member> members() const;
  // Refuses a member of more than kMaxFileBytes before it allocates, and verifies the checksum.
  std::string read(const Member& member) const;

 private:
  std::string bytes_;
  std::unique_ptr<zip, DiscardZip> archive_;  // Reads from `bytes_`.
};

// A file to put in an archive. Its content is `header` and then `body`, which is not copied.
struct ZipInput {
  std::string name;
  std::string header;
  std::string_view body;
};

// Writes front to back, so `out` may be a pipe. Equal inputs give equal bytes.
void write_zip(OutputFile& out, const std::vector<ZipInput>& inputs, bool compressed);

}  // namespace kiln::io
