/// \file
/// Cutting a dataset into shuffled batches, from a position that checkpoints keep.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kiln/session.h"

#pragma GCC visibility push(default)

namespace kiln::train {

class BatchSource;

/// Examples that a function of yours reads or makes on demand.
struct Dataset {
  /// One of the tensors that make up an example, such as its image or its label.
  struct Field {
    DType dtype = DType::kFloat32;  ///< The type of the elements.
    Shape shape{};                  ///< Of one example. A size that varies by batch is kAny.
  };

  std::int64_t size = 0;        ///< The number of examples.
  std::vector<Field> fields{};  ///< What each example has.
  /// Writes example `examples[i]` to row `i` of each of `tensors`, which hold zeros, one for each
  /// field. For strings, or a size of kAny, it assigns a whole tensor instead. `epoch` is there to
  /// seed augmentation with. A stream makes one call at a time, on its own thread if it prefetches.
  std::function<void(std::span<const std::int64_t> examples, std::int64_t epoch,
                     std::span<Tensor> tensors)>
      fill{};
};

/// The options of a Batcher.
struct BatcherOptions {
  std::int64_t batch_size = 32;          ///< The examples of one step, over all shards together.
  bool shuffle = true;                   ///< Whether each epoch has a random order of its own.
  std::uint64_t seed = 0;                ///< Decides those orders, on every platform alike.
  std::optional<std::int64_t> epochs{};  ///< The passes over the data. By default, there is no end.
  bool drop_remainder = false;           ///< Whether to leave out an epoch's last, short batch.
  int prefetch = 2;    ///< The batches that another thread fills ahead. With 0 there is no thread.
  int num_shards = 1;  ///< The processes that share each batch.
  int shard = 0;       ///< Which of them this is, from 0.
  std::string name{};  ///< The position is the variable "NAME/position". By default, "batcher".
};

/// One shard's part of a batch. It has no rows if the batch has too few examples to reach it.
struct Batch {
  std::vector<Tensor> tensors{};         ///< One for each field, with a row for each example.
  std::vector<std::int64_t> examples{};  ///< The rows' indices in the dataset.
  std::int64_t epoch = 0;                ///< Counted from 0.
  std::int64_t joined_size = 0;          ///< The examples in the parts of all shards together.
};

/// Hands out a Batcher's batches in order. Like a Step it is for one thread at a time, and once it
/// is warm it allocates nothing, unless a field has strings or a size of kAny.
class BatchStream {
 public:
  BatchStream(BatchStream&& other) noexcept;             ///< Moves.
  BatchStream& operator=(BatchStream&& other) noexcept;  ///< Moves.
  ~BatchStream();  ///< Stops prefetching. It waits only for a Dataset::fill that is under way.

  /// The next batch, or null after the last epoch. The next call overwrites it; copy a Tensor out
  /// of it to keep it. If Dataset::fill threw for this batch, so does this, and the position stays,
  /// so that another call tries the batch again.
  const Batch* next();

 private:
  friend class Batcher;
  class Impl;
  explicit BatchStream(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

/// Says how a dataset is cut into batches. It is a cheap, immutable value that any thread may use.
///
///     const train::Batcher batcher(graph, {images, labels}, {.batch_size = 64, .epochs = 10});
///     ...
///     train::BatchStream batches = batcher.stream(session);
///     while (const train::Batch* batch = batches.next()) step(batch->tensors);
class Batcher {
 public:
  /// Batches of the rows of `tensors`, which must have equally many. Adds the position to `graph`
  /// as a global variable, so that a Saver saves and restores it with the weights.
  Batcher(const Graph& graph, const std::vector<Tensor>& tensors,
          const BatcherOptions& options = {}, Location where = Location::here());
  /// The same for examples from a function.
  Batcher(const Graph& graph, Dataset dataset, const BatcherOptions& options = {},
          Location where = Location::here());
  /// A batcher without a position, as for a test set. It needs no graph.
  explicit Batcher(const std::vector<Tensor>& tensors, const BatcherOptions& options = {});
  /// The same for examples from a function.
  explicit Batcher(Dataset dataset, const BatcherOptions& options = {});
  /// The same batcher. Moving copies too, so a Batcher is never empty.
  Batcher(const Batcher& other) = default;
  /// Refers to the same batcher as `other`.
  Batcher& operator=(const Batcher& other) = default;
  ~Batcher() = default;

  /// The batches from the position that `session` holds. Each one that is handed out moves the
  /// position on, and the stream follows a restore. Adds no node. Throws FailedPreconditionError if
  /// the batcher has no position.
  BatchStream stream(Session& session) const;
  /// The batches from the very first. It neither reads nor moves the position.
  BatchStream stream() const;

  /// The batches in a whole epoch, which are as many for every shard.
  std::int64_t batches_per_epoch() const;
  /// Two int64s: the epoch, and how many of its examples all shards together have been handed. An
  /// empty handle for a batcher without a graph.
  Variable position() const { return position_; }

 private:
  std::shared_ptr<const BatchSource> source_;
  Variable position_;
};

}  // namespace kiln::train

#pragma GCC visibility pop
