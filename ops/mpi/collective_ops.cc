#include "ops/mpi/collective_ops.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "ops/mpi/exchange_queue.h"
#include "runtime/exec/frame_context.h"
#include "runtime/graph/node.h"
#include "runtime/op/op.h"
#include "runtime/plan/preparation.h"
#include "runtime/tensor/user_memory.h"

namespace kiln::mpi {
namespace {

constexpr DTypeSet kReducible = kFloats | kIndices;

// The inputs of the two ops that start an exchange.
enum StartInput : std::uint8_t { kOrder, kWeight, kData };

// The elements of tensors of these shapes together; kAny if that is not known yet.
std::int64_t joined_size(const std::vector<Shape>& shapes) {
  std::int64_t total = 0;
  for (const Shape& shape : shapes) {
    if (!shape.is_fully_defined()) return kAny;
    require(!__builtin_add_overflow(total, shape.num_elements(), &total),
            "the bucket is too large");
  }
  return total;
}

// Input `index` is a bucket, and the rest are the shapes of the tensors in it, which this returns.
std::vector<Shape> check_bucket(const OpContext& context, int index) {
  // The planner would widen a narrow bucket into a copy, which no exchange fills.
  require_dtype(context.dtype(index), kReducible);
  std::vector<Shape> shapes;
  for (int i = index + 1; i < context.input_count(); ++i) shapes.push_back(context.shape_from(i));
  merge_shapes(context.shape(index), {joined_size(shapes)},
               "the sizes of a bucket and its tensors");
  return shapes;
}

void check_reduction(const OpContext& context) {
  const DType dtype = context.dtype(kData);
  with_rank(context.shape(kOrder), 0, "the order");
  with_rank(context.shape(kWeight), 0, "the weight");
  require(!context.attrs().get_bool("mean") || is_floating(dtype), "a mean needs floats, not ",
          dtype, "; use Reduction::kSum");
}

ExchangeHeader header_for(const PrepareContext& context, std::string_view contents,
                          std::string_view details) {
  const Node* node = PlannerContext::of(context).origin();
  return ExchangeHeader(cat(printable(node != nullptr ? node->name : ""), " (", contents, ")"),
                        details);
}

double checked_weight(const RunContext& run, int index, DType dtype) {
  const double weight = dispatch<kReducible>(
      dtype, [&]<class T>() { return static_cast<double>(*run.input<T>(index)); });
  require(std::isfinite(weight) && weight >= 0, "a rank's weight in a mean cannot be ", weight);
  return weight;
}

std::shared_ptr<ExchangeQueue> queue_to_start_on(const RunContext& run) {
  std::shared_ptr<ExchangeQueue> queue = ExchangeQueue::current();
  if (*run.variable<bool>(kOrder)) return queue;
  throw FailedPreconditionError(
      "call mpi::Job::broadcast_variables() on every rank after initializing the session. It "
      "checks that the ranks have the same graph, and gives them the same weights.");
}

// A wait may last for ever, as a loop may, so it too stops even after an update.
void wait_in_run(ExchangeQueue& queue, const void* received, RunContext& run) {
  const RunState& state = FrameContext::of(run).run_state();
  queue.wait(received, [&] { state.check_stop_between_iterations(); });
}

void infer_pack(InferContext& context) {
  with_rank(context.shape(0), 0, "the weight");
  std::vector<Shape> shapes;
  for (int i = 1; i < context.input_count(); ++i) shapes.push_back(context.shape(i));
  context.add_output(context.dtype(1), {joined_size(shapes)});
}

Kernel prepare_pack(PrepareContext& context) {
  std::vector<std::int64_t> counts;
  for (int i = 1; i < context.input_count(); ++i) counts.push_back(context.shape(i).num_elements());
  context.holds_tables(counts.capacity() * sizeof(std::int64_t));
  return [weight_dtype = context.dtype(0), dtype = context.dtype(1),
          counts = std::move(counts)](RunContext& run) {
    const double weight = checked_weight(run, 0, weight_dtype);
    std::byte* next = run.output(0);
    for (int i = 0; i < std::ssize(counts); ++i) {
      copy_scaled(dtype, run.input(1 + i), counts[i], weight, next);
      next += counts[i] * size_of(dtype);
    }
  };
}

// The executor clears a kernel's state when its run throws.
struct FailureWatch : KernelState {
  void clear() noexcept override {
    const std::shared_ptr<ExchangeQueue> alive = queue.lock();
    if (alive && !alive->is_inherited()) alive->fail_if_midway();
  }

  std::weak_ptr<ExchangeQueue> queue;
};

void infer_start(InferContext& context) {
  check_bucket(context, kData);
  check_reduction(context);
}

Kernel prepare_start(PrepareContext& context) {
  const std::vector<Shape> shapes = check_bucket(context, kData);
  std::string details;
  for (const Shape& shape : shapes) details += shape.to_string();
  const Shape shown = shapes.size() == 1 ? shapes[0] : Shape{joined_size(shapes)};
  context.keeps_state(sizeof(FailureWatch));
  // Open MPI takes a buffer as large as the piece that it is summing.
  context.allocates_in_run(std::min(static_bytes(context.input(kData)), kLargestPiece));
  return [header = header_for(context, cat(context.dtype(kData), " ", shown), details),
          is_mean = context.attrs().get_bool("mean"), weight_dtype = context.dtype(kWeight),
          count = joined_size(shapes)](RunContext& run) {
    Exchange exchange = {.header = header, .received = run.take_input(kData), .is_mean = is_mean};
    exchange.header.weight = checked_weight(run, kWeight, weight_dtype);
    require(!is_borrowed(exchange.received) && exchange.received.num_elements() == count,
            "a bucket must come from MpiPack");
    const std::shared_ptr<ExchangeQueue> queue = queue_to_start_on(run);
    FrameContext::of(run).kernel_state<FailureWatch>().queue = queue;
    queue->start(std::move(exchange));
  };
}

void infer_wait(InferContext& context) {
  for (const Shape& shape : check_bucket(context, 0)) context.add_output(context.dtype(0), shape);
}

Kernel prepare_wait(PrepareContext& context) {
  std::size_t offset = 0;
  for (int i = 0; i < context.output_count(); ++i) {
    context.view_of(i, 0, offset);
    offset += static_bytes(context.output(i));
  }
  return [](RunContext& run) { wait_in_run(*ExchangeQueue::current(), run.input(0), run); };
}

void infer_gather(InferContext& context) {
  check_reduction(context);
  Shape shape = context.shape(kData);
  require_min_rank(shape, 1, "the tensor to gather");
  if (shape.has_rank()) shape.set(0, kAny);
  context.add_output(context.dtype(kData), shape);
}

// Two exchanges: how many rows each rank has, and then the rows.
Kernel prepare_gather(PrepareContext& context) {
  const DType dtype = context.dtype(kData);
  const bool is_mean = context.attrs().get_bool("mean");
  Shape any_rows = context.shape(kData);
  any_rows.set(0, kAny);
  const ExchangeHeader header = header_for(context, cat(dtype, " ", any_rows), {});
  return [dtype, is_mean, header, weight_dtype = context.dtype(kWeight),
          shape = context.shape(kData)](RunContext& run) {
    const std::shared_ptr<ExchangeQueue> queue = queue_to_start_on(run);
    Exchange exchange = {.kind = Exchange::Kind::kGather,
                         .header = header,
                         .sent = run.allocate_tensor(DType::kInt64, {}),
                         .received = run.allocate_tensor(DType::kInt64, {queue->size()})};
    exchange.header.weight = is_mean ? checked_weight(run, kWeight, weight_dtype) : 1;
    exchange.sent.mutable_values<std::int64_t>()[0] = shape[0];
    queue->start(exchange);
    wait_in_run(*queue, exchange.received.data(), run);

    Shape joined = shape;
    joined.set(0, 0);
    for (const std::int64_t rows : exchange.received.values<std::int64_t>()) {
      joined.set(0, joined[0] + rows);
    }
    ++exchange.header.identity;  // So that it cannot meet the first exchange of another rank.
    exchange.is_mean = is_mean;
    exchange.sent = run.allocate_tensor(dtype, shape);
    exchange.received = run.allocate_tensor(dtype, joined);
    copy_scaled(dtype, run.input(kData), shape.num_elements(), exchange.header.weight,
                shared_elements(exchange.sent));
    queue->start(exchange);
    wait_in_run(*queue, exchange.received.data(), run);
    std::memcpy(run.allocate_output(0, joined), exchange.received.data(),
                exchange.received.byte_size());
  };
}

}  // namespace
}  // namespace kiln::mpi

namespace kiln {

void register_collective_ops(OpRegistry& registry) {
  constexpr Traits kCollective = {.stateful = true, .acts_outside = true};
  constexpr Param kOrderInput = input(DType::kBool).updated();
  constexpr Param kWeightInput = input("Tweight", mpi::kReducible);
  constexpr Param kTensorInput = input("T", mpi::kReducible);
  constexpr Param kShapes = input_list("Tshape", "N", kIndices).at_plan_time();
  // Stateful, since a start changes its output.
  registry.add({.name = "MpiPack",
                .inputs = {kWeightInput, input_list("T", "N", mpi::kReducible)},
                .traits = {.stateful = true},
                .infer = mpi::infer_pack,
                .prepare = mpi::prepare_pack});
  registry.add(
      {.name = "MpiAllReduceStart",
       .inputs = {kOrderInput, kWeightInput, kTensorInput.used_as(Param::Use::kTensor), kShapes},
       .attrs = {"mean"},
       .traits = kCollective,
       .infer = mpi::infer_start,
       .prepare = mpi::prepare_start});
  registry.add({.name = "MpiAllReduceWait",
                .inputs = {kTensorInput, kShapes},
                .traits = kCollective,
                .infer = mpi::infer_wait,
                .prepare = mpi::prepare_wait});
  registry.add({.name = "MpiAllGather",
                .inputs = {kOrderInput, kWeightInput, kTensorInput},
                .attrs = {"mean"},
                .traits = kCollective,
                .infer = mpi::infer_gather,
                .prepare = mpi::prepare_gather});
}

}  // namespace kiln
