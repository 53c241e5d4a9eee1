// Building all-reduces from the ops of collective_ops.h. All that is decided here follows from the
// graph alone, never from the shapes that are fed, so every rank decides alike.
#include <algorithm>

#include "kiln/initializers.h"
#include "kiln/mpi.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"
#include "ops/mpi/collective_ops.h"
#include "ops/train/support.h"
#include "runtime/graph/handle_access.h"

namespace kiln::mpi {
namespace {

using train::VariableGradient;

Output order_variable(const Graph& graph) {
  const std::vector<Output> found = graph.get_collection(kOrderCollection);
  if (!found.empty()) return found.front();
  // A session that was only restored reports this name as uninitialized.
  Output order = make_variable(graph, {.name = "mpi/set_by_broadcast_variables",
                                       .options = {.dtype = DType::kBool,
                                                   .initializer = initializers::zeros(),
                                                   .trainable = false,
                                                   .local = true}});
  graph.add_to_collection(kOrderCollection, order);
  return order;
}

Output in_dtype(const Output& tensor, DType dtype) {
  return tensor.dtype() == dtype ? tensor : ops::cast(tensor, dtype);
}

// MPI has no narrow types, and a sum would lose too much in them.
Output in_wide_dtype(const Output& tensor) { return in_dtype(tensor, widened(tensor.dtype())); }

// Adds the nodes of one call of all_reduce(), inside its Composite.
class Reducer {
 public:
  Reducer(const Composite& composite, const AllReduceOptions& options)
      : graph_(composite.graph()),
        is_mean_(options.reduction == Reduction::kMean),
        order_(order_variable(graph_)),
        weight_(composite.tensor(options.weight.has_value() ? options.weight : Operand(1))) {
    require(is_mean_ || !options.weight.has_value(), "only a mean takes a weight");
  }

  // The tensors must have one dtype, and stay where they are until finish() replaces them.
  void start_bucket(std::vector<Output*> tensors) {
    OperandList packed = {weight_};
    for (const Output* tensor : tensors) packed.push_back(in_wide_dtype(*tensor));
    const Output bucket = add("MpiPack", packed, {}).output(0);
    OperandList started = {order_, weight_, bucket};
    OperandList awaited = {bucket};
    for (const Output* tensor : tensors) {
      const Output shape = shape_tensor(*tensor);
      started.push_back(shape);
      awaited.push_back(shape);
    }
    last_start_ = {add("MpiAllReduceStart", started, {{"mean", is_mean_}}, last_start_)};
    buckets_.push_back({std::move(tensors), std::move(awaited)});
  }

  // The last bucket is awaited first. So no wait is scheduled before the last start, and a run that
  // needs only some of the results leaves no exchange under way.
  void finish() {
    std::vector<Operation> after = last_start_;
    std::ranges::reverse(buckets_);
    for (const Bucket& bucket : buckets_) {
      const Operation wait = add("MpiAllReduceWait", bucket.inputs_of_wait, {}, after);
      if (&bucket == &buckets_.front()) after = {wait};
      for (int i = 0; i < std::ssize(bucket.tensors); ++i) {
        *bucket.tensors[i] = in_dtype(wait.output(i), bucket.tensors[i]->dtype());
      }
    }
  }

  // Replaces a sparse gradient with the rows of all ranks.
  void gather(VariableGradient& item) const {
    const auto joined = [&](const Output& tensor, bool is_mean) {
      const Operation all =
          add("MpiAllGather", {order_, weight_, in_wide_dtype(tensor)}, {{"mean", is_mean}});
      return in_dtype(all.output(0), tensor.dtype());
    };
    // The rows are known early, and gathering them first would block the backward pass.
    item.gradient = joined(item.gradient, is_mean_);
    item.rows = joined(item.rows, false);
  }

 private:
  struct Bucket {
    std::vector<Output*> tensors;
    OperandList inputs_of_wait;
  };

  Operation add(std::string_view type, const OperandList& inputs, Attrs attrs,
                const std::vector<Operation>& after = {}) const {
    const ControlDependencies scope(graph_, after);
    return add_op(graph_, type, inputs, std::move(attrs), {}, Location::here());
  }

  Graph graph_;
  bool is_mean_;
  Output order_;
  Output weight_;
  std::vector<Bucket> buckets_;
  std::vector<Operation> last_start_;  // Empty before the first.
};

// Rises with the time at which the backward pass has the gradient, since its nodes are built in
// that order. Only the sums for variables with several uses are all built at the end.
std::uint64_t readiness(const Output& gradient) {
  const Node* node = HandleAccess::resolve(gradient).edge.node;
  if (node->op->name != "AddN") return node->serial;
  std::uint64_t last = 0;
  for (const Edge& term : node->inputs) last = std::max(last, term.node->serial);
  return last;
}

void start_buckets(Reducer& reducer, std::vector<VariableGradient>& gradients,
                   std::size_t bucket_bytes) {
  std::vector<VariableGradient*> dense;
  for (VariableGradient& item : gradients) {
    if (!item.rows) dense.push_back(&item);
  }
  std::ranges::stable_sort(dense, {}, [](auto* item) { return readiness(item->gradient); });
  std::vector<Output*> bucket;
  std::size_t bytes = 0;
  for (VariableGradient* item : dense) {
    Output& gradient = item->gradient;
    if (!bucket.empty() && (bytes >= bucket_bytes || gradient.dtype() != bucket[0]->dtype())) {
      reducer.start_bucket(std::exchange(bucket, {}));
      bytes = 0;
    }
    if (!gradient.shape().is_fully_defined()) {
      gradient = ops::ensure_shape(gradient, item->variable.shape());
    }
    bucket.push_back(&gradient);
    if (gradient.shape().is_fully_defined()) {
      bytes += byte_size(widened(gradient.dtype()), gradient.shape());
    }
  }
  if (!bucket.empty()) reducer.start_bucket(std::move(bucket));
}

}  // namespace

Output all_reduce(const Output& tensor, const AllReduceOptions& options, Location where) {
  const Composite composite("all_reduce", {tensor}, options.name, where);
  Reducer reducer(composite, options);
  Output result = composite.tensor(tensor);
  reducer.start_bucket({&result});
  reducer.finish();
  return composite.result(result);
}

std::vector<VariableGradient> all_reduce(const std::vector<VariableGradient>& gradients,
                                         const AllReduceOptions& options, Location where) {
  require(!gradients.empty(), where.to_string(), ": all_reduce needs a gradient");
  OperandList inputs = {};
  for (const VariableGradient& item : gradients) {
    require(static_cast<bool>(item.gradient), where.to_string(), ": the gradient for '",
            item.variable.name(), "' is empty");
    inputs.push_back(item.gradient);
  }
  const Composite composite("all_reduce", inputs, options.name, where);
  Reducer reducer(composite, options);
  std::vector<VariableGradient> results = gradients;
  start_buckets(reducer, results, options.bucket_bytes);
  reducer.finish();
  // Gathers block, so they come last, when the buckets are on their way.
  for (VariableGradient& item : results) {
    if (item.rows) reducer.gather(item);
  }
  return results;
}

}  // namespace kiln::mpi
