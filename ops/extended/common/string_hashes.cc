#include "ops/extended/common/string_hashes.h"

#include <farmhash.h>

#include <algorithm>
#include <bit>

namespace kiln {
namespace {

// Removes up to eight bytes, and returns them as a little-endian number.
std::uint64_t take_hash_word(std::string_view& bytes) {
  const std::size_t count = std::min<std::size_t>(bytes.size(), 8);
  std::uint64_t word = 0;
  for (std::size_t i = 0; i < count; ++i) {
    word |= std::uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  }
  bytes.remove_prefix(count);
  return word;
}

void mix_sip_state(std::array<std::uint64_t, 4>& v, int rounds) {
  for (int round = 0; round < rounds; ++round) {
    v[0] += v[1];
    v[2] += v[3];
    v[1] = std::rotl(v[1], 13) ^ v[0];
    v[3] = std::rotl(v[3], 16) ^ v[2];
    v[0] = std::rotl(v[0], 32) + v[3];
    v[2] += v[1];
    v[1] = std::rotl(v[1], 17) ^ v[2];
    v[3] = std::rotl(v[3], 21) ^ v[0];
    v[2] = std::rotl(v[2], 32);
  }
}

}  // namespace

std::uint64_t farm_fingerprint(std::string_view bytes) {
  return util::Fingerprint64(bytes.data(), bytes.size());
}

std::uint64_t murmur_hash(std::string_view bytes) {
  constexpr std::uint64_t kSeed = 0xDECAFCAFFE;
  constexpr std::uint64_t kFactor = 0xC6A4A7935BD1E995;
  const auto fold = [](std::uint64_t x) { return x ^ (x >> 47); };
  std::uint64_t hash = kSeed ^ (bytes.size() * kFactor);
  while (bytes.size() >= 8) {
    hash = (hash ^ (fold(take_hash_word(bytes) * kFactor) * kFactor)) * kFactor;
  }
  if (!bytes.empty()) hash = (hash ^ take_hash_word(bytes)) * kFactor;
  return fold(fold(hash) * kFactor);
}

std::uint64_t keyed_sip_hash(const std::array<std::uint64_t, 2>& key, std::string_view bytes) {
  std::array<std::uint64_t, 4> v = {key[0] ^ 0x736F6D6570736575, key[1] ^ 0x646F72616E646F6D,
                                    key[0] ^ 0x6C7967656E657261, key[1] ^ 0x7465646279746573};
  const auto absorb = [&v](std::uint64_t word) {
    v[3] ^= word;
    mix_sip_state(v, 2);
    v[0] ^= word;
  };
  const std::uint64_t length = bytes.size();
  while (bytes.size() >= 8) absorb(take_hash_word(bytes));
  absorb(take_hash_word(bytes) | length << 56);
  v[2] ^= 0xFF;
  mix_sip_state(v, 4);
  return v[0] ^ v[1] ^ v[2] ^ v[3];
}

}  // namespace kiln
