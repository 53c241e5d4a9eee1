#include "io/files/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <memory>
#include <new>

#include "io/files/file.h"
#include "runtime/base/function_ref.h"

namespace kiln::io {
namespace {

constexpr int kBareStream = -MAX_WBITS;
constexpr int kGzipStream = MAX_WBITS + 16;
// Two bits of deflate's input can stand for 258 bytes, and no more.
constexpr std::uint64_t kMaxExpansion = 1032;

void check_expanded_size(std::uint64_t size) {
  if (size > kMaxFileBytes) {
    throw ResourceExhaustedError(cat("the data would take ", format_bytes(size),
                                     " uncompressed, which is past the limit of 2 GiB"));
  }
}

void point(z_stream& stream, std::string_view input, std::string& output) {
  stream.next_in = reinterpret_cast<const Bytef*>(input.data());
  stream.avail_in = static_cast<uInt>(input.size());
  stream.next_out = reinterpret_cast<Bytef*>(output.data());
  stream.avail_out = static_cast<uInt>(output.size());
}

// A zlib stream that is set up to expand `format`.
struct Inflater : z_stream {
  explicit Inflater(int format) : z_stream() {
    if (inflateInit2(this, format) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(this); }
};

// Passes the content of all the members of a gzip file to `take`, a piece at a time.
void expand_members(std::string_view compressed, FunctionRef<void(std::string_view)> take) {
  Inflater stream(kGzipStream);
  std::string piece(std::size_t{1} << 16, '\0');
  while (!compressed.empty()) {
    point(stream, compressed, piece);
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

std::string inflate_exactly(std::string_view compressed, std::uint64_t size) {
  require_intact(size / kMaxExpansion <= compressed.size(), compressed.size(),
                 " compressed bytes cannot hold the ", size, " that it claims");
  check_expanded_size(size);
  Inflater stream(kBareStream);
  std::string bytes(size, '\0');
  point(stream, compressed, bytes);
  require_intact(inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_out == 0,
                 "its compressed data does not expand to the size that it claims");
  return bytes;
}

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

std::string deflate_bytes(std::string_view bytes) {
  check_expanded_size(bytes.size());
  constexpr int kMemoryLevel = 8;
  z_stream stream = {};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kBareStream, kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  const std::unique_ptr<z_stream, int (*)(z_stream*)> cleanup(&stream, deflateEnd);
  std::string compressed(deflateBound(&stream, bytes.size()), '\0');
  point(stream, bytes, compressed);
  if (deflate(&stream, Z_FINISH) != Z_STREAM_END) throw InternalError("zlib could not compress");
  compressed.resize(stream.total_out);
  return compressed;
}

std::uint32_t zip_checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

}  // namespace kiln::io
