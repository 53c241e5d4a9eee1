// Which examples a batch has, and filling it with them.
//
// A batch follows from its position alone. That is why a stream can prefetch and still resume
// exactly, and why shards agree without talking to each other.
#pragma once

#include <cstdint>
#include <vector>

#include "kiln/train/batcher.h"

namespace kiln::train {

// Where a batch starts. It counts examples, so it outlasts a change of batch size or of shards.
struct BatchPosition {
  std::int64_t epoch = 0;
  std::int64_t offset = 0;  // Into the epoch's order.

  bool operator==(const BatchPosition& other) const = default;
};

// A dataset of the tensors' rows.
Dataset dataset_of_rows(const std::vector<Tensor>& tensors);

class BatchSource {
 public:
  // Throws InvalidArgumentError for a dataset or options that give no batches.
  BatchSource(Dataset dataset, BatcherOptions options);

  const BatcherOptions& options() const { return options_; }
  std::int64_t batches_per_epoch() const;

  // The first batch at or after `position`. Throws InvalidArgumentError if the dataset has no such
  // place. The other functions take only positions from this and from after().
  BatchPosition first_from(BatchPosition position) const;
  BatchPosition after(BatchPosition position) const;
  bool is_past_end(BatchPosition position) const;

  // A batch with the memory for any that fill() may put in it.
  Batch make_room() const;
  void fill(BatchPosition position, Batch& batch) const;

 private:
  std::int64_t joined_size(BatchPosition position) const;
  void clear_tensors(Batch& batch) const;
  void check_filled(Batch& batch) const;

  Dataset dataset_;
  BatcherOptions options_;
};

}  // namespace kiln::train
