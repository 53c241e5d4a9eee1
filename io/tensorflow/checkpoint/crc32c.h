// The checksum that checkpoints use.
#pragma once

#include <cstdint>
#include <string_view>

namespace kiln::io {

// The checksum of a tensor in a checkpoint: CRC-32C, rotated and offset as LevelDB stores it.
std::uint32_t masked_crc32c(std::string_view bytes);

}  // namespace kiln::io
