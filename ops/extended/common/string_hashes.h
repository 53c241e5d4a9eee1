// The hashes of bytes that TensorFlow's models depend on. Their values can never change.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace kiln {

// FarmHash's Fingerprint64.
std::uint64_t farm_fingerprint(std::string_view bytes);

// MurmurHash64A, with TensorFlow's seed.
std::uint64_t murmur_hash(std::string_view bytes);

// SipHash-2-4.
std::uint64_t keyed_sip_hash(const std::array<std::uint64_t, 2>& key, std::string_view bytes);

}  // namespace kiln
