// Batcher and BatchStream, which keep a stream's position in a variable of the session.
#include "kiln/train/batcher.h"

#include <array>
#include <utility>

#include "kiln/ops/state.h"
#include "ops/common/builder.h"
#include "ops/train/batch_source.h"
#include "ops/train/prefetcher.h"
#include "ops/train/support.h"

namespace kiln::train {
namespace {

// Reads and writes the position through steps, which allocate nothing and need no Session object
// to stay where it is. Their nodes are in a scratch, so the graph may be finalized.
class PositionInSession {
 public:
  PositionInSession(Session& session, const Variable& position)
      : scratch_(session.graph()),
        read_(session.prepare({.fetches = {position}})),
        write_(prepare_write(session, position)) {}

  BatchPosition read() {
    std::array<std::int64_t, 2> numbers = {};
    read_.run_into(std::span<const Tensor>(), {std::as_writable_bytes(std::span(numbers))});
    return {numbers[0], numbers[1]};
  }

  void write(BatchPosition position) {
    const std::span<std::int64_t> numbers = value_.mutable_values<std::int64_t>();
    numbers[0] = position.epoch;
    numbers[1] = position.offset;
    write_({value_});
    std::swap(value_, spare_);  // The variable shares the buffer until the next write.
  }

 private:
  Step prepare_write(Session& session, const Variable& position) const {
    const Output value = ops::placeholder(scratch_, position.dtype(), position.shape());
    return session.prepare({.feeds = {value}, .targets = {ops::assign(position, value)}});
  }

  Scratch scratch_;
  Step read_;
  Step write_;
  Tensor value_{DType::kInt64, {2}};
  Tensor spare_{DType::kInt64, {2}};
};

Variable add_batch_position(const Graph& graph, const std::string& name, Location where) {
  const Composite composite(graph, "Batcher", {}, where);
  return make_variable(graph, {.name = name + "/position",
                               .shape = {2},
                               .options = {.dtype = DType::kInt64,
                                           .initializer = initializers::zeros(),
                                           .trainable = false}});
}

}  // namespace

class BatchStream::Impl {
 public:
  Impl(std::shared_ptr<const BatchSource> source, std::unique_ptr<PositionInSession> saved)
      : source_(std::move(source)), saved_(std::move(saved)) {}
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() { leak_prefetcher_after_fork(); }

  const Batch* next() {
    // The variable is read each time, because a restore may have changed it.
    if (saved_) position_ = source_->first_from(saved_->read());
    if (source_->is_past_end(position_)) return nullptr;
    leak_prefetcher_after_fork();
    if (!prefetcher_ || !prefetcher_->is_at(position_)) {
      prefetcher_.reset();  // First, so that two threads never call the dataset's function.
      prefetcher_ = std::make_unique<Prefetcher>(source_, position_);
    }
    const Batch& batch = prefetcher_->take();
    position_ = source_->after(position_);
    if (saved_) saved_->write(position_);
    return &batch;
  }

 private:
  void leak_prefetcher_after_fork() {
    if (prefetcher_ && prefetcher_->was_lost_in_fork()) leak_and_reset(prefetcher_);
  }

  std::shared_ptr<const BatchSource> source_;
  std::unique_ptr<PositionInSession> saved_;  // Or null.
  BatchPosition position_;
  std::unique_ptr<Prefetcher> prefetcher_;
};

BatchStream::BatchStream(std::unique_ptr<Impl> impl) : impl_(std::move(impl)) {}
BatchStream::BatchStream(BatchStream&& other) noexcept = default;
BatchStream& BatchStream::operator=(BatchStream&& other) noexcept = default;
BatchStream::~BatchStream() = default;

const Batch* BatchStream::next() {
  if (!impl_) throw FailedPreconditionError("Attempted to use a BatchStream that was moved from.");
  return impl_->next();
}

Batcher::Batcher(const Graph& graph, const std::vector<Tensor>& tensors,
                 const BatcherOptions& options, Location where)
    : Batcher(graph, dataset_of_rows(tensors), options, where) {}

Batcher::Batcher(const Graph& graph, Dataset dataset, const BatcherOptions& options, Location where)
    : Batcher(std::move(dataset), options) {
  position_ = add_batch_position(graph, source_->options().name, where);
}

Batcher::Batcher(const std::vector<Tensor>& tensors, const BatcherOptions& options)
    : Batcher(dataset_of_rows(tensors), options) {}

Batcher::Batcher(Dataset dataset, const BatcherOptions& options)
    : source_(std::make_shared<const BatchSource>(std::move(dataset), options)) {}

BatchStream Batcher::stream(Session& session) const {
  if (!position_) {
    throw FailedPreconditionError(cat(source_->options().name, ": a batcher that was made without ",
                                      "a graph has no position in a session; call stream()"));
  }
  return BatchStream(std::make_unique<BatchStream::Impl>(
      source_, std::make_unique<PositionInSession>(session, position_)));
}

BatchStream Batcher::stream() const {
  return BatchStream(std::make_unique<BatchStream::Impl>(source_, nullptr));
}

std::int64_t Batcher::batches_per_epoch() const { return source_->batches_per_epoch(); }

}  // namespace kiln::train
