// What the distributions with parameters share. Their result is laid out as [samples, batch], where
// the batch is the shape that the parameters broadcast to. They draw in float64, by rejection.
#pragma once

#include <cstdint>

#include "ops/extended/sampling/seeding.h"
#include "ops/random/draws.h"
#include "runtime/base/function_ref.h"

namespace kiln {

// What a count may be given as.
inline constexpr DTypeSet kCountDTypes = kRandomFloats | kIndices;

// Draws numbers of one distribution, a block at a time, from the blocks at `next_block`. Several
// may share that. As in TensorFlow, the second number of a block comes first.
class DoubleDraws {
 public:
  using MakeGroup = RandomGroup<double> (*)(const std::uint32_t* words);

  DoubleDraws(const RandomBlocks& blocks, std::uint64_t& next_block,
              MakeGroup make_group = uniform_group<double>)
      : blocks_(blocks), next_block_(next_block), make_group_(make_group) {}

  double next();

 private:
  const RandomBlocks& blocks_;
  std::uint64_t& next_block_;
  MakeGroup make_group_;
  RandomGroup<double> group_{};
  int left_ = 0;
};

// An input of floats or indices, broadcast to the batch.
class BatchParameter {
 public:
  BatchParameter(const OpContext& context, int input, const Shape& batch)
      : input_(input), dtype_(context.dtype(input)), shape_(context.shape(input)), batch_(batch) {}

  double at(const RunContext& run, std::int64_t index) const;

 private:
  int input_;
  DType dtype_;
  Shape shape_;
  Shape batch_;
};

// The shape that the op's parameters broadcast to.
Shape batch_shape(const OpContext& context);

// The result's shape. Ops that are seeded by attributes add the batch to the requested shape; for
// the others, that must end with the batch.
Shape samples_shape(const OpContext& context);

// Writes one of kCountDTypes. Throws if that is an integer that cannot hold the value.
void store_sample(DType dtype, std::byte* result, std::int64_t index, double value);

// Fills output 0 with samples that are drawn independently.
class SampleGrid {
 public:
  explicit SampleGrid(const SizedContext& context);

  std::int64_t size() const { return size_; }
  std::int64_t batch() const { return batch_; }

  // `draw(member, number)` gives a sample for that member of the batch. Samples are numbered member
  // by member, and a sample's number decides its blocks.
  void fill(RunContext& run, FunctionRef<double(std::int64_t, std::uint64_t)> draw) const;

 private:
  DType dtype_;
  std::int64_t size_;
  std::int64_t batch_;
};

}  // namespace kiln
