#include "io/files/crc32c.h"

#include <array>
#include <bit>
#include <cstring>

namespace kiln::io {
namespace {

constexpr std::uint32_t kPolynomial = 0x82F63B78;  // Castagnoli's, with its bits reversed.
constexpr std::uint32_t kMaskOffset = 0xA282EAD8;
constexpr int kMaskRotation = 15;

// The tables for "slicing by 8". Entry [n][b] is the remainder of the byte b followed by n zero
// bytes, so the remainder of eight bytes is the exclusive or of eight entries.
constexpr auto kTables = [] {
  std::array<std::array<std::uint32_t, 256>, 8> tables = {};
  for (std::uint32_t byte = 0; byte < 256; ++byte) {
    std::uint32_t crc = byte;
    for (auto& table : tables) {
      for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? kPolynomial : 0);
      table[byte] = crc;
    }
  }
  return tables;
}();

}  // namespace

std::uint32_t masked_crc32c(std::string_view bytes) {
  std::uint32_t crc = ~0U;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes.data(), sizeof(word));
    word ^= crc;
    crc = 0;
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) crc ^= kTables[7 - i][(word >> (8 * i)) & 0xFF];
  }
  for (const char byte : bytes) {
    crc = (crc >> 8) ^ kTables[0][static_cast<std::uint8_t>(crc ^ byte)];
  }
  return std::rotr(~crc, kMaskRotation) + kMaskOffset;
}

}  // namespace kiln::io
