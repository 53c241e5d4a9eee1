// Seeds, and the way from a node's stream to random bits. Which bits make which numbers, and how
// far a run moves the stream, all follow TensorFlow, so that the same seeds give the same results.
//
// Philox turns a seed and a counter into a block of four 32-bit words. A node's stream is its seeds
// and its next counter. A run of RandomUniform for 6 floats reserves 6 * 256 blocks, and makes its
// numbers from the first two. Any block can be computed alone, so threads do not change results.
#pragma once

#include <bit>
#include <cstdint>
#include <memory>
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

// The blocks that one run of a node has to itself.
class RandomBlocks {
 public:
  RandomBlocks(const kernels::PhiloxKernels& kernels, const kernels::PhiloxState& start)
      : kernels_(&kernels), start_(start) {}

  // Writes the words of `count` blocks, from block `first` on.
  void generate(std::uint64_t first, std::int64_t count, std::uint32_t* words) const {
    kernels_->generate({start_.key, start_.counter_low + first, start_.counter_high}, count, words);
  }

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

// What a kernel keeps of its node's stream.
class RandomSource {
 public:
  explicit RandomSource(const PrepareContext& context);

  // Moves the stream on by `count` blocks, and returns them.
  RandomBlocks reserve(std::uint64_t count) const;

 private:
  const kernels::PhiloxKernels* kernels_;
  std::shared_ptr<RandomStream> stream_;
};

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

// The attributes "seed" and "seed2" of a node without seeds.
Attrs unseeded();

// The same for the node that is added to `graph` next. Call it inside a Composite.
Attrs seed_attrs(const Graph& graph, std::optional<std::int64_t> op_seed);

}  // namespace kiln
