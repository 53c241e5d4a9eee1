// The gradient of While: a loop that counts down through the forward loop's iterations. It carries
//   - the gradient of each float loop value that the body changes;
//   - a running sum of the dense gradient of each capture, and of each loop value that stays as it
//   is;
//   - for those of which the body reads rows, two lists that collect the rows' gradients and
//   indices.
#include <utility>
#include <vector>

#include "kiln/operators.h"
#include "kiln/ops/state.h"
#include "kiln/ops/tensor_list.h"
#include "ops/autodiff/backprop.h"
#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"
#include "ops/control/control_ops.h"
#include "ops/control/lists.h"
#include "ops/control/region_gradient.h"

namespace kiln {
namespace {

// How often the body ran: the length of any tape of it. That of a constant keeps no tensor alive.
Output trip_count(Change& change, const Graph& graph, const Node& loop, const Region& body) {
  const Edge constant = [&] {
    const ScopeGuard in_body = reopen(graph, &body);
    return edge_in(graph, ops::constant(graph, 0));
  }();
  return ops::tensor_list_length(add_tape(change, loop, constant));
}

// The shape says what the result is like if the loop never ran.
Output join_pieces(const Output& list, const Operand& shape) {
  return add_tensor("TensorListConcatV2", {list, shape, Tensor(DType::kInt64, {0})},
                    {{"element_dtype", element_dtype_of(list)}});
}

class LoopGradient {
 public:
  explicit LoopGradient(GradientContext& context)
      : context_(BackpropContext::of(context)),
        loop_(differentiable_owner(context)),
        forward_(regions_of(*loop_.op, loop_.attrs)[1]),
        change_(context.graph(), Location::here(), "add a gradient"),
        graph_(HandleAccess::graph(change_.store().shared_from_this())) {}

  void build() {
    const std::shared_ptr<Region> body = build_body();
    RegionBuilder cond(change_);
    for (const Edge& param : body->params) cond.add_param(param.info());
    const Output left = outputs_in(graph_, {cond.region().params.front()}).front();
    const std::shared_ptr<Region> condition = cond.finish({edge_in(graph_, left > 0)});

    std::vector<Output> initial;
    initial.reserve(carried_.size());
    for (const Carried& value : carried_) initial.push_back(initial_value(value));
    hand_over(outputs_of(graph_, add_while(change_, {.attrs = {{kIsGradient, true}}},
                                           edges_in(graph_, initial), condition, body)));
  }

 private:
  // One of the backward loop's values. A list of indices directly follows that of its rows.
  struct Carried {
    enum class Role : std::uint8_t { kCounter, kLoopValue, kSum, kRows, kIndices };

    Role role = Role::kCounter;
    int input = 0;  // Of the forward loop.
    Output param;
    Output result{};
  };
  using Role = Carried::Role;

  Output add_param(GradientRegion& region, const TensorInfo& info) {
    return outputs_in(graph_, {region.builder().add_param(plain(info))}).front();
  }

  // Whether the body hands the value on as it is, as far as its gradient can tell.
  bool keeps_value(int index) const {
    Edge edge = forward_->results[index];
    while (edge.node != nullptr && edge.node->region == forward_.get()) {
      if (edge == forward_->params[index]) return true;
      edge = passes_gradient_to(edge, change_.store().ops());
    }
    return false;
  }

  std::shared_ptr<Region> build_body() {
    GradientRegion region(change_, loop_, *forward_);
    const Output left = add_param(region, {.dtype = DType::kInt32});
    carried_.push_back({.param = left, .result = left - 1});
    region.set_iteration(carried_.front().result);

    const std::vector<Output> params = outputs_in(graph_, forward_->params);
    const std::vector<bool> behind = inputs_behind_gradients(context_, loop_);
    std::vector<Output> incoming(params.size());
    std::vector<Output> changed;
    for (int i = 0; i < std::ssize(params); ++i) {
      if (!behind[i]) continue;
      const Edge param = forward_->params[i];
      if (!is_differentiable(param.info().dtype)) continue;
      if (keeps_value(i)) {
        unchanged_.push_back(i);
        // Unless a running sum takes its place, the output's gradient is all that the input gets.
        if (context_.has_grad(i)) context_.set(i, context_.grad(i));
      } else {
        incoming[i] = add_param(region, param.info());
        carried_.push_back({Role::kLoopValue, i, incoming[i]});
        changed.push_back(params[i]);
      }
    }
    HashMap<int, Output> sums;
    const auto add_sum = [&](int input) {
      return sums[input] = add_param(region, loop_.inputs[input].info());
    };
    const GradientRegion::Gradients found =
        region.differentiate(context_, incoming, add_sum, changed, unchanged_);
    for (std::size_t i = 0; i < changed.size(); ++i) {
      carried_[i + 1].result = found.params[i] ? found.params[i] : zero_gradient(changed[i]);
    }
    for (const auto& [input, gradient] : found.inputs) {
      if (gradient.dense) carried_.push_back({Role::kSum, input, sums.at(input), gradient.dense});
      if (!gradient.rows.values) continue;
      collect(region, Role::kRows, input, gradient.rows.values);
      collect(region, Role::kIndices, input, gradient.rows.indices);
    }
    return finish_body(region.builder());
  }

  void collect(GradientRegion& region, Role role, int input, const Output& piece) {
    const Output list = add_param(region, list_info(piece.dtype(), Shape::unknown()));
    carried_.push_back({role, input, list, ops::tensor_list_push_back(list, piece)});
  }

  // This leaves out the running sums to which nothing was added.
  std::shared_ptr<Region> finish_body(RegionBuilder& builder) {
    std::vector<Edge> results;
    builder.region().params.clear();
    for (const Carried& value : carried_) {
      builder.region().params.push_back(edge_in(graph_, value.param));
      results.push_back(edge_in(graph_, value.result));
    }
    return builder.finish(std::move(results));
  }

  Output initial_value(const Carried& value) {
    if (value.role == Role::kCounter) return trip_count(change_, graph_, loop_, *forward_);
    if (value.role == Role::kLoopValue) return context_.grad(value.input);
    if (value.role != Role::kSum) return ops::tensor_list(graph_, element_dtype_of(value.param));
    std::vector<Gradient> parts = {context_.input_gradients()[value.input]};
    if (const auto outer = context_.running_sums.find(value.input);
        outer != context_.running_sums.end()) {
      parts.insert(parts.begin(), {outer->second, {}});
    }
    const Output& input = context_.input(value.input);
    return densify(sum_gradients(parts, input), input);
  }

  void hand_over(const std::vector<Output>& last) {
    for (std::size_t i = 0; i < carried_.size(); ++i) {
      const auto [role, input] = std::pair(carried_[i].role, carried_[i].input);
      if (role == Role::kSum && context_.running_sums.contains(input)) {
        context_.running_sums[input] = last[i];
        context_.set(input, {});
      } else if (role == Role::kSum || role == Role::kLoopValue) {
        context_.set(input, last[i]);
      } else if (role == Role::kRows) {
        const Output& table = context_.input(input);
        context_.set_sparse(input, {.values = join_pieces(last[i], shape_of_rows(table, kAny)),
                                    .indices = join_pieces(last[i + 1], Operand({-1})),
                                    .dense_shape = shape_tensor(table)});
      }
    }
    // As in TensorFlow, a loop value gets zeros if nothing gives it more.
    for (const int input : unchanged_) {
      const bool has_gradient =
          exists(context_.input_gradients()[input]) || context_.running_sums.contains(input);
      if (context_.needs(input) && !has_gradient) context_.set(input, context_.grad(input));
    }
  }

  BackpropContext& context_;
  const Node& loop_;
  const std::shared_ptr<const Region> forward_;
  Change change_;
  const Graph graph_;
  std::vector<int> unchanged_;  // The float loop values that the body hands on as they are.
  std::vector<Carried> carried_;
};

}  // namespace

void differentiate_loop(GradientContext& context) { LoopGradient(context).build(); }

}  // namespace kiln
