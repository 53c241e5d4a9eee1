// zlib, for .npz and gzip files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace kiln::io {

// Expands a bare deflate stream, which must come to exactly `size` bytes.
std::string inflate_exactly(std::string_view compressed, std::uint64_t size);
// Expands all the members of a gzip file, up to kMaxFileBytes.
std::string gunzip(std::string_view compressed);
// A bare deflate stream.
std::string deflate_bytes(std::string_view bytes);
// The checksum that zip files use.
std::uint32_t zip_checksum(std::string_view bytes);

}  // namespace kiln::io
