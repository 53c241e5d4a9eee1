#include "ops/train/batch_source.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <utility>

#include "runtime/base/check.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/dtype_set.h"
#include "runtime/tensor/shape_math.h"
#include "runtime/tensor/strings.h"
#include "runtime/tensor/tensor_access.h"
#include "runtime/tensor/user_memory.h"

namespace kiln::train {
namespace {

constexpr int kMostPrefetchedBatches = 1024;

// A random permutation of [0, size) that is computed for one index at a time, so a dataset of any
// size shuffles in no memory. A Feistel network permutes the numbers of some even width in bits,
// and is applied again until its result is below `size`. Checkpoints rely on these very orders.
class EpochOrder {
 public:
  EpochOrder(std::uint64_t size, std::uint64_t seed, std::uint64_t epoch)
      : size_(size),
        half_bits_(std::max(kLeastHalfBits, (static_cast<int>(std::bit_width(size - 1)) + 1) / 2)) {
    std::uint64_t key = mix(mix(seed) + epoch);
    for (std::uint64_t& round_key : keys_) round_key = key = mix(key);
  }

  std::int64_t operator[](std::int64_t index) const {
    std::uint64_t number = permute(index);
    while (number >= size_) number = permute(number);
    return static_cast<std::int64_t>(number);
  }

 private:
  // A narrower network makes some orders much likelier than others.
  static constexpr int kLeastHalfBits = 4;
  static constexpr int kRounds = 8;

  // One step of SplitMix64.
  static std::uint64_t mix(std::uint64_t bits) {
    bits += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return bits ^ (bits >> 31);
  }

  std::uint64_t permute(std::uint64_t number) const {
    const std::uint64_t mask = (std::uint64_t{1} << half_bits_) - 1;
    std::uint64_t left = number >> half_bits_;
    std::uint64_t right = number & mask;
    for (const std::uint64_t key : keys_) {
      left = std::exchange(right, left ^ (mix(right ^ key) & mask));
    }
    return (left << half_bits_) | right;
  }

  std::uint64_t size_;
  int half_bits_;
  std::array<std::uint64_t, kRounds> keys_{};
};

// Where a shard's rows start in a batch. The first shards take one more if they cannot be equal.
std::int64_t first_row_of_shard(std::int64_t shard, std::int64_t shards, std::int64_t rows) {
  return (shard * (rows / shards)) + std::min(shard, rows % shards);
}

Shape shape_of_batch(const Dataset::Field& field, std::size_t rows) {
  Shape shape = {static_cast<std::int64_t>(rows)};
  for (const std::int64_t size : field.shape) shape.push_back(size);
  return shape;
}

void copy_example_rows(const Tensor& from, std::span<const std::int64_t> examples, Tensor& to) {
  const std::size_t row_bytes = from.byte_size() / from.shape()[0];
  const auto* rows = static_cast<const std::byte*>(from.data());
  auto* out = static_cast<std::byte*>(to.mutable_data());
  for (const std::int64_t example : examples) {
    out = std::copy_n(rows + (example * row_bytes), row_bytes, out);
  }
  own_characters(to);
}

}  // namespace

Dataset dataset_of_rows(const std::vector<Tensor>& tensors) {
  Dataset dataset;
  std::vector<Tensor> kept;
  for (const Tensor& tensor : tensors) {
    require(tensor.has_value(), "the batcher's tensor ", kept.size(), " has no value");
    const Shape& shape = tensor.shape();
    require(shape.rank() > 0, "the batcher's tensor ", kept.size(), " is a scalar, without rows");
    if (kept.empty()) dataset.size = shape[0];
    require(shape[0] == dataset.size, "the batcher's tensor ", kept.size(), " has ", shape[0],
            " rows, but its tensor 0 has ", dataset.size);
    dataset.fields.push_back({tensor.dtype(), sub_shape(shape, 1, shape.rank())});
    kept.push_back(without_borrowing(tensor));
  }
  dataset.fill = [kept = std::move(kept)](std::span<const std::int64_t> examples,
                                          std::int64_t /*epoch*/, std::span<Tensor> batch) {
    for (std::size_t i = 0; i < kept.size(); ++i) copy_example_rows(kept[i], examples, batch[i]);
  };
  return dataset;
}

BatchSource::BatchSource(Dataset dataset, BatcherOptions options)
    : dataset_(std::move(dataset)), options_(std::move(options)) {
  if (options_.name.empty()) options_.name = "batcher";
  const std::string& name = options_.name;
  require(!dataset_.fields.empty(), name, ": the dataset needs at least one tensor or field");
  require(dataset_.size > 0, name, ": the dataset needs examples, but has ", dataset_.size);
  require(dataset_.fill != nullptr, name, ": the dataset has no function to fill batches");
  for (std::size_t i = 0; i < dataset_.fields.size(); ++i) {
    const auto& [dtype, shape] = dataset_.fields[i];
    require(kStorable.contains(dtype) && shape.has_rank() && shape.rank() < kMaxRank, name,
            ": field ", i, " is ", dtype, " ", shape, ", of which no batch can be made");
  }
  require(options_.batch_size > 0, name, ": batch_size must be positive, but is ",
          options_.batch_size);
  require(batches_per_epoch() > 0, name, ": drop_remainder leaves no batch of ",
          options_.batch_size, " from ", dataset_.size, " examples");
  require(options_.epochs.value_or(0) >= 0, name, ": epochs cannot be negative");
  require(options_.prefetch >= 0 && options_.prefetch <= kMostPrefetchedBatches, name,
          ": prefetch must be from 0 to ", kMostPrefetchedBatches, ", but is ", options_.prefetch);
  require(options_.shard >= 0 && options_.shard < options_.num_shards, name, ": there is no shard ",
          options_.shard, " among ", options_.num_shards);
}

std::int64_t BatchSource::batches_per_epoch() const {
  const bool has_short_batch = !options_.drop_remainder && dataset_.size % options_.batch_size != 0;
  return (dataset_.size / options_.batch_size) + (has_short_batch ? 1 : 0);
}

BatchPosition BatchSource::first_from(BatchPosition position) const {
  const auto [epoch, offset] = position;
  require(epoch >= 0 && epoch < std::numeric_limits<std::int64_t>::max() && offset >= 0 &&
              offset <= dataset_.size,
          options_.name, ": the position is example ", offset, " of epoch ", epoch,
          ", but the dataset has ", dataset_.size,
          " examples. For other data, initialize Batcher::position() after the restore.");
  const std::int64_t least = options_.drop_remainder ? options_.batch_size : 1;
  return dataset_.size - offset >= least ? position : BatchPosition{.epoch = epoch + 1};
}

BatchPosition BatchSource::after(BatchPosition position) const {
  return first_from({position.epoch, position.offset + joined_size(position)});
}

bool BatchSource::is_past_end(BatchPosition position) const {
  return options_.epochs && position.epoch >= *options_.epochs;
}

std::int64_t BatchSource::joined_size(BatchPosition position) const {
  return std::min(options_.batch_size, dataset_.size - position.offset);
}

Batch BatchSource::make_room() const {
  Batch batch;
  batch.examples.resize(first_row_of_shard(1, options_.num_shards, joined_size({})));
  clear_tensors(batch);
  return batch;
}

void BatchSource::fill(BatchPosition position, Batch& batch) const {
  batch.epoch = position.epoch;
  batch.joined_size = joined_size(position);
  const auto start_of = [&](int shard) {
    return position.offset + first_row_of_shard(shard, options_.num_shards, batch.joined_size);
  };
  const EpochOrder order(dataset_.size, options_.seed, position.epoch);
  batch.examples.clear();
  for (std::int64_t i = start_of(options_.shard), end = start_of(options_.shard + 1); i < end;
       ++i) {
    batch.examples.push_back(options_.shuffle ? order[i] : i);
  }
  clear_tensors(batch);
  if (batch.examples.empty()) return;
  dataset_.fill(batch.examples, batch.epoch, batch.tensors);
  check_filled(batch);
}

// Makes each tensor zeros, with a row for each example, in the memory that it has if that is free.
void BatchSource::clear_tensors(Batch& batch) const {
  batch.tensors.resize(dataset_.fields.size());
  for (std::size_t i = 0; i < batch.tensors.size(); ++i) {
    const DType dtype = dataset_.fields[i].dtype;
    Shape shape = shape_of_batch(dataset_.fields[i], batch.examples.size());
    for (int axis = 1; axis < shape.rank(); ++axis) {
      if (shape[axis] == kAny) shape.set(axis, 0);
    }
    Tensor& tensor = batch.tensors[i];
    const Buffer* buffer = TensorAccess::buffer(tensor);
    if (dtype == DType::kString || tensor.dtype() != dtype || !buffer->is_unique() ||
        buffer->capacity() < byte_size(dtype, shape)) {
      tensor = Tensor(dtype, shape);
      continue;
    }
    tensor = TensorAccess::over(TensorAccess::release_buffer(tensor), dtype, shape);
    std::memset(tensor.mutable_data(), 0, tensor.byte_size());
  }
}

void BatchSource::check_filled(Batch& batch) const {
  for (std::size_t i = 0; i < batch.tensors.size(); ++i) {
    const Dataset::Field& field = dataset_.fields[i];
    const Shape shape = shape_of_batch(field, batch.examples.size());
    Tensor& tensor = batch.tensors[i];
    require(tensor.dtype() == field.dtype && shape.is_compatible_with(tensor.shape()),
            options_.name, ": the dataset's function gave ", tensor.dtype(), " ", tensor.shape(),
            " for field ", i, ", which needs ", field.dtype, " ", shape);
    // The function's next call may overwrite memory that it lent, while this batch still waits.
    tensor = without_borrowing(tensor);
  }
}

}  // namespace kiln::train
