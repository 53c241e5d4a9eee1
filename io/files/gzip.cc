#include "io/files/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cstdint>
#include <new>

#include "io/files/file.h"
#include "runtime/base/function_ref.h"

namespace kiln::io {
namespace {

// A zlib stream that is set up to expand gzip members.
struct Inflater : z_stream {
  Inflater() : z_stream() {
    constexpr int kGzipFormat = MAX_WBITS + 16;
    if (inflateInit2(this, kGzipFormat) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(this); }
};

// Passes the content of all the members of a gzip file to `take`, a piece at a time.
void expand_members(std::string_view compressed, FunctionRef<void(std::string_view)> take) {
  Inflater stream;
  std::string piece(std::size_t{1} << 16, '\0');
  while (!compressed.empty()) {
    stream.next_in = reinterpret_cast<const Bytef*>(compressed.data());
    stream.avail_in = static_cast<uInt>(compressed.size());
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = static_cast<uInt>(piece.size());
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    require_intact(status == Z_OK || status == Z_STREAM_END, "its compressed data does not expand");
    take(std::string_view(piece).substr(0, piece.size() - stream.avail_out));
    compressed.remove_prefix(compressed.size() - stream.avail_in);
    if (status == Z_STREAM_END) {
      // Tools that write whole blocks pad a member with zeros.
      compressed.remove_prefix(std::min(compressed.find_first_not_of('\0'), compressed.size()));
      inflateReset(&stream);
    } else {
      require_intact(!compressed.empty(), "its compressed data ends too soon");
    }
  }
}

}  // namespace

// A gzip file does not state its whole size. So a first pass counts it, and a file that is past
// the limit is refused before anything is allocated.
std::string gunzip(std::string_view compressed) {
  std::uint64_t size = 0;
  expand_members(compressed, [&](std::string_view piece) {
    size += piece.size();
    if (size > kMaxFileBytes) {
      throw ResourceExhaustedError("uncompressed, the file is past the limit of 2 GiB");
    }
  });
  std::string bytes;
  bytes.reserve(size);
  expand_members(compressed, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

}  // namespace kiln::io
