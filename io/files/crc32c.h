// The checksum that checkpoints and record files use.
#pragma once

#include <cstdint>
#include <string_view>

namespace kiln::io {

// CRC-32C, rotated and offset as LevelDB stores it.
std::uint32_t masked_crc32c(std::string_view bytes);

}  // namespace kiln::io
