#include "io/files/compression.h"

#define ZLIB_CONST
#include <zlib.h>

#include <memory>
#include <new>

#include "io/files/bytes.h"
#include "io/files/file.h"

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

std::string expand(std::string_view compressed, std::uint64_t size, int format) {
  require_intact(size / kMaxExpansion <= compressed.size(), compressed.size(),
                 " compressed bytes cannot hold the ", size, " that it claims");
  check_expanded_size(size);
  z_stream stream = {};
  if (inflateInit2(&stream, format) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> cleanup(&stream, inflateEnd);
  std::string bytes(size, '\0');
  point(stream, compressed, bytes);
  require_intact(inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_out == 0,
                 "its compressed data does not expand to the size that it claims");
  return bytes;
}

}  // namespace

std::string inflate_exactly(std::string_view compressed, std::uint64_t size) {
  return expand(compressed, size, kBareStream);
}

std::string gunzip(std::string_view compressed) {
  return expand(compressed, number_at<std::uint32_t>(compressed, compressed.size() - 4),
                kGzipStream);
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
