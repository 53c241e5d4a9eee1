#include "ops/kernels/loops/philox.h"

#include <cstring>

#if defined(__AVX2__)
#include <immintrin.h>
#endif

namespace kiln::kernels::KILN_ISA_NAMESPACE {
namespace {

constexpr uint64_t kRounds = 10;
constexpr uint64_t kMultipliers[2] = {0xD2511F53, 0xCD9E8D57};
constexpr uint64_t kKeyIncrements[2] = {0x9E3779B9, 0xBB67AE85};

// A word is the low half of a 64-bit lane, where its whole product fits. The high half is ignored.
uint64_t multiply_words(uint64_t a, uint64_t b) { return (a & 0xFFFFFFFF) * b; }

// Compilers do not find these instructions by themselves.
#if defined(__AVX2__)
using Words = uint64_t __attribute__((vector_size(32)));
Words multiply_words(Words a, uint64_t b) {
  return reinterpret_cast<Words>(
      _mm256_mul_epu32(reinterpret_cast<__m256i>(a), _mm256_set1_epi64x(static_cast<int64_t>(b))));
}
#else
using Words = uint64_t;
#endif

// Makes one block in each lane of `kCount` values of type `Lanes`, which hide each other's latency.
template <class Lanes, int kCount>
void generate_side_by_side(const PhiloxState& state, uint64_t first_counter, uint32_t* words) {
  constexpr int kBlocks = kCount * sizeof(Lanes) / sizeof(uint64_t);
  uint64_t plain[kPhiloxWords][kBlocks];
  for (int block = 0; block < kBlocks; ++block) {
    plain[0][block] = first_counter + block;
    plain[1][block] = (first_counter + block) >> 32;
    plain[2][block] = state.counter_high;
    plain[3][block] = state.counter_high >> 32;
  }
  Lanes word[kPhiloxWords][kCount];
  std::memcpy(word, plain, sizeof(word));
  for (uint64_t round = 0; round < kRounds; ++round) {
    for (int i = 0; i < kCount; ++i) {
      const Lanes product0 = multiply_words(word[0][i], kMultipliers[0]);
      const Lanes product1 = multiply_words(word[2][i], kMultipliers[1]);
      word[0][i] = (product1 >> 32) ^ word[1][i] ^ (state.key + (round * kKeyIncrements[0]));
      word[1][i] = product1;
      word[2][i] =
          (product0 >> 32) ^ word[3][i] ^ ((state.key >> 32) + (round * kKeyIncrements[1]));
      word[3][i] = product0;
    }
  }
  std::memcpy(plain, word, sizeof(word));
  for (int block = 0; block < kBlocks; ++block) {
    for (const auto& column : plain) *words++ = static_cast<uint32_t>(column[block]);
  }
}

void generate(const PhiloxState& first, int64_t blocks, uint32_t* words) {
  constexpr int kCount = 2;
  constexpr int64_t kBatch = kCount * sizeof(Words) / sizeof(uint64_t);
  int64_t block = 0;
  for (; block + kBatch <= blocks; block += kBatch) {
    generate_side_by_side<Words, kCount>(first, first.counter_low + block,
                                         words + (block * kPhiloxWords));
  }
  for (; block < blocks; ++block) {
    generate_side_by_side<uint64_t, 1>(first, first.counter_low + block,
                                       words + (block * kPhiloxWords));
  }
}

}  // namespace

constinit const PhiloxKernels kPhiloxKernels = {generate};

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
