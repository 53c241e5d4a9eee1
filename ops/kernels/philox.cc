#include "ops/kernels/philox.h"

namespace kiln::kernels::KILN_ISA_NAMESPACE {
namespace {

constexpr int kRounds = 10;
constexpr uint64_t kMultipliers[2] = {0xD2511F53, 0xCD9E8D57};
constexpr uint32_t kKeySteps[2] = {0x9E3779B9, 0xBB67AE85};

uint32_t low_half(uint64_t value) { return static_cast<uint32_t>(value); }
uint32_t high_half(uint64_t value) { return static_cast<uint32_t>(value >> 32); }

// The compiler unrolls the rounds, and vectorizes across blocks.
void generate(const PhiloxState& first, int64_t blocks, uint32_t* words) {
  const PhiloxState state = first;
  for (int64_t block = 0; block < blocks; ++block) {
    const uint64_t counter = state.counter_low + static_cast<uint64_t>(block);
    uint32_t word[kPhiloxWords] = {low_half(counter), high_half(counter),
                                   low_half(state.counter_high), high_half(state.counter_high)};
#pragma GCC unroll 10
    for (uint32_t round = 0; round < kRounds; ++round) {
      const uint64_t product0 = kMultipliers[0] * word[0];
      const uint64_t product1 = kMultipliers[1] * word[2];
      word[0] = high_half(product1) ^ word[1] ^ (low_half(state.key) + (round * kKeySteps[0]));
      word[1] = low_half(product1);
      word[2] = high_half(product0) ^ word[3] ^ (high_half(state.key) + (round * kKeySteps[1]));
      word[3] = low_half(product0);
    }
    for (int i = 0; i < kPhiloxWords; ++i) words[(block * kPhiloxWords) + i] = word[i];
  }
}

}  // namespace

constinit const PhiloxKernels kPhiloxKernels = {generate};

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
