// Seeds, and the way from a node's stream to random bits. Which bits make which numbers, and how
// far a run moves the stream, all follow TensorFlow, so that the same seeds give the same results.
//
// Philox turns a seed and a counter into a block of four 32-bit words. A node's stream is its seeds
// and its next counter. A run of RandomUniform for 6 floats reserves 6 * 256 blocks, and makes its
// numbers from the first two. Any block can be computed alone, so threads do not change results.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <numbers>
#include <optional>
#include <type_traits>

#include "kiln/graph.h"
#include "ops/kernels/loops/philox.h"
#include "runtime/op/op.h"

namespace kiln {

using kernels::kPhiloxWords;

// The arithmetic that Philox does for one word: ten rounds, of eight operations for four words.
inline constexpr int kOperationsPerWord = 20;

// The blocks that most ops set aside for each number, however few they use.
inline constexpr std::uint64_t kBlocksPerNumber = 256;

// The arithmetic for one normal number: the Box-Muller transform adds about as much again.
inline constexpr int kOperationsPerNormal = 2 * kOperationsPerWord;

// `state`, `blocks` further on. The counter has 128 bits.
inline kernels::PhiloxState advanced(const kernels::PhiloxState& state, std::uint64_t blocks) {
  const std::uint64_t low = state.counter_low + blocks;
  return {state.key, low, state.counter_high + (low < blocks ? 1 : 0)};
}

// The blocks that one run of a node has to itself.
class RandomBlocks {
 public:
  explicit RandomBlocks(const kernels::PhiloxState& start);

  // Writes the words of `count` blocks, from block `first` on.
  void generate(std::uint64_t first, std::int64_t count, std::uint32_t* words) const;

 private:
  const kernels::PhiloxKernels* kernels_;
  kernels::PhiloxState start_;
};

// Reads blocks word by word.
class RandomWords {
 public:
  RandomWords(const RandomBlocks& blocks, std::uint64_t first_block)
      : blocks_(blocks), next_block_(first_block) {}

  std::uint32_t next() {
    if (used_ == kPhiloxWords) {
      blocks_.generate(next_block_++, 1, words_);
      used_ = 0;
    }
    return words_[used_++];
  }

 private:
  const RandomBlocks& blocks_;
  std::uint64_t next_block_;
  std::uint32_t words_[kPhiloxWords] = {};
  int used_ = kPhiloxWords;
};

// Where a kernel gets its blocks. If it has a state, a call moves that on by `count` blocks.
using BlockSource = std::function<RandomBlocks(RunContext& run, std::uint64_t count)>;

// The blocks of the node's own stream.
BlockSource node_stream(const PrepareContext& context);

// The words that one number of type T takes.
template <class T>
inline constexpr int kWordsPer = sizeof(T) / sizeof(std::uint32_t);

// A number in [0, 1): the words become the mantissa of one in [1, 2).
template <class T>
T unit_interval(const std::uint32_t* words) {
  if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<float>(0x3F800000U | (words[0] & 0x7FFFFFU)) - 1;
  } else {
    static_assert(std::is_same_v<T, double>);
    const std::uint64_t high = 0x3FF00000U | (words[0] & 0xFFFFFU);
    return std::bit_cast<double>((high << 32) | words[1]) - 1;
  }
}

template <class T>
T unit_interval(RandomWords& source) {
  std::uint32_t words[kWordsPer<T>];
  for (std::uint32_t& word : words) word = source.next();
  return unit_interval<T>(words);
}

// Numbers are made in groups, of as many as one block has words for.
template <class T>
inline constexpr int kGroupSize = kPhiloxWords / kWordsPer<T>;
template <class T>
using RandomGroup = std::array<T, kGroupSize<T>>;

template <class T>
RandomGroup<T> uniform_group(const std::uint32_t* words) {
  RandomGroup<T> group;
  for (int i = 0; i < kGroupSize<T>; ++i) group[i] = unit_interval<T>(words + (i * kWordsPer<T>));
  return group;
}

// Turns two uniform numbers into two normal ones.
template <class T>
void box_muller(T& first, T& second) {
  const T radius = std::sqrt(-2 * std::log(std::max(first, static_cast<T>(1e-7))));
  const auto angle = static_cast<T>(2 * std::numbers::pi * second);
  first = std::sin(angle) * radius;
  second = std::cos(angle) * radius;
}

template <class T>
RandomGroup<T> normal_group(const std::uint32_t* words) {
  RandomGroup<T> group = uniform_group<T>(words);
  for (int i = 0; i < kGroupSize<T>; i += 2) box_muller(group[i], group[i + 1]);
  return group;
}

// The attributes "seed" and "seed2" of a node without seeds.
Attrs unseeded();

// The same for the node that is added to `graph` next. Call it inside a Composite.
Attrs seed_attrs(const Graph& graph, std::optional<std::int64_t> op_seed);

}  // namespace kiln
