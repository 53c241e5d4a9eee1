#include "io/files/gzip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <new>

#include "io/files/file.h"
#include "runtime/base/function_ref.h"

namespace kiln::io {
namespace {

// A zlib stream that is set up to expand.
struct Inflater : z_stream {
  explicit Inflater(bool is_gzip) : z_stream() {
    constexpr int kGzipFormat = MAX_WBITS + 16;
    if (inflateInit2(this, is_gzip ? kGzipFormat : MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(this); }
};

// Passes the content to `take`, a piece at a time. A gzip file may have several members.
void expand_members(std::string_view compressed, Compressed form,
                    FunctionRef<void(std::string_view)> take) {
  Inflater stream(form.is_gzip);
  std::string piece(std::size_t{1} << 16, '\0');
  // zlib may hold back output after it has taken the last byte.
  bool has_more = false;
  while (!compressed.empty() || has_more) {
    stream.next_in = reinterpret_cast<const Bytef*>(compressed.data());
    stream.avail_in = static_cast<uInt>(std::min(compressed.size(), kMaxFileBytes));
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = static_cast<uInt>(piece.size());
    const uInt offered = stream.avail_in;
    const int status = inflate(&stream, Z_NO_FLUSH);
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    require_intact(status == Z_OK || status == Z_STREAM_END || offered == 0,
                   "its compressed data does not expand");
    take(std::string_view(piece).substr(0, piece.size() - stream.avail_out));
    compressed.remove_prefix(offered - stream.avail_in);
    has_more = status == Z_OK && stream.avail_out == 0;
    if (status == Z_STREAM_END) {
      if (!form.is_gzip) return;
      // Tools that write whole blocks pad a member with zeros.
      compressed.remove_prefix(std::min(compressed.find_first_not_of('\0'), compressed.size()));
      inflateReset(&stream);
    } else {
      require_intact(!compressed.empty() || has_more || form.may_end_early,
                     "its compressed data ends too soon");
    }
  }
}

}  // namespace

std::size_t expanded_size(std::string_view compressed, Compressed form) {
  std::size_t size = 0;
  expand_members(compressed, form, [&](std::string_view piece) {
    size += piece.size();
    if (size > kMaxFileBytes) {
      throw ResourceExhaustedError("uncompressed, the file is past the limit of 2 GiB");
    }
  });
  return size;
}

void expand(std::string_view compressed, Compressed form, char* out) {
  expand_members(compressed, form,
                 [&](std::string_view piece) { out = std::ranges::copy(piece, out).out; });
}

std::string gunzip(std::string_view compressed) {
  std::string bytes(expanded_size(compressed, {}), '\0');
  expand(compressed, {}, bytes.data());
  return bytes;
}

}  // namespace kiln::io
