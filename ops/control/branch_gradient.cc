// The gradient of If and Case: another choice on the same selector, whose branches are the
// gradients of these. It gives each captured tensor a dense gradient, or rows, or both, as its
// branches do.
//
// Every branch must give every result, so with n branches that each capture their own weights one
// Case would have n * n results. A wide Case therefore gets a chain of narrow ones. Each stands for
// a few branches, and has one more that hands the sums so far on unchanged.
#include <algorithm>
#include <span>

#include "kiln/operators.h"
#include "kiln/ops/math.h"
#include "kiln/ops/state.h"
#include "ops/autodiff/backprop.h"
#include "ops/common/builder.h"
#include "ops/common/unbroadcast.h"
#include "ops/control/control_ops.h"
#include "ops/control/region_gradient.h"
#include "runtime/tensor/dtype_traits.h"

namespace kiln {
namespace {

constexpr int kMostBranchesPerGradient = 8;

class BranchGradient {
 public:
  explicit BranchGradient(GradientContext& context)
      : context_(BackpropContext::of(context)),
        owner_(differentiable_owner(context)),
        change_(context.graph(), Location::here(), "add a gradient"),
        graph_(HandleAccess::graph(change_.store().shared_from_this())),
        sums_(context_.running_sums) {
    for (int i = 0; i < context.output_count(); ++i) {
      result_gradients_.push_back(context.has_grad(i) ? context.grad(i) : Output());
    }
  }

  void build() {
    const auto forward = regions_of(*owner_.op, owner_.attrs);
    const int count = static_cast<int>(forward.size());
    const Output& selector = context_.input(0);
    if (count <= kMostBranchesPerGradient) {
      add_choice(selector, differentiate(forward));
    } else {
      // An index that is out of range takes the last branch, here and in each link of the chain.
      const Output taken = ops::select(selector < 0, count - 1, ops::minimum(selector, count - 1));
      for (int first = 0; first < count; first += kMostBranchesPerGradient) {
        std::vector<Branch> branches = differentiate(
            std::span(forward).subspan(first, std::min(kMostBranchesPerGradient, count - first)));
        branches.push_back({RegionBuilder(change_).finish({}), {}});
        add_choice(taken - first, branches);
      }
    }
    hand_over();
  }

 private:
  // The region has no results until those of all branches are known.
  struct Branch {
    std::shared_ptr<Region> region;
    std::map<int, Gradient> gradients;  // By input.
  };
  // The results that one input has.
  struct Form {
    bool is_dense = false;
    DType index_dtype = DType::kInvalid;  // If it has rows.
  };

  Output sum_so_far(int input) const {
    const auto sum = sums_.find(input);
    return sum != sums_.end() ? sum->second : Output();
  }

  std::vector<Branch> differentiate(std::span<const std::shared_ptr<const Region>> forward) {
    std::vector<Branch> branches;
    for (const auto& branch : forward) {
      GradientRegion region(change_, owner_, *branch);
      GradientRegion::Gradients found = region.differentiate(
          context_, result_gradients_, [&](int input) { return sum_so_far(input); });
      branches.push_back({region.builder().finish({}), std::move(found.inputs)});
    }
    return branches;
  }

  Output dense_result(int input, const Output& found) const {
    if (found) return found;
    const Output sum = sum_so_far(input);
    return sum ? sum : zero_gradient(context_.input(input));
  }

  std::vector<Output> row_results(int input, const SparseRows& found, DType index_dtype) const {
    if (!found.values) {
      const Output& table = context_.input(input);
      return {add_tensor("Fill", {shape_of_rows(table, 0), Tensor(table.dtype(), {})}),
              ops::constant(graph_, Tensor(index_dtype, {0}))};
    }
    const bool converts = found.indices.dtype() != index_dtype;
    return {found.values, converts ? ops::cast(found.indices, index_dtype) : found.indices};
  }

  void give_results(const Branch& branch, const std::map<int, Form>& forms) const {
    const ScopeGuard inside = reopen(graph_, branch.region.get());
    const auto give = [&](const Output& result) {
      branch.region->results.push_back(as_seen_from(branch.region.get(), edge_in(graph_, result)));
    };
    for (const auto& [input, form] : forms) {
      const auto own = branch.gradients.find(input);
      const Gradient found = own != branch.gradients.end() ? own->second : Gradient();
      if (form.is_dense) give(dense_result(input, found.dense));
      if (form.index_dtype == DType::kInvalid) continue;
      std::ranges::for_each(row_results(input, found.rows, form.index_dtype), give);
    }
  }

  void add_choice(const Output& selector, const std::vector<Branch>& branches) {
    std::map<int, Form> forms;
    for (const Branch& branch : branches) {
      for (const auto& [input, gradient] : branch.gradients) {
        Form& form = forms[input];
        if (gradient.dense) form.is_dense = true;
        if (!gradient.rows.values) continue;
        form.index_dtype = promote(form.index_dtype, gradient.rows.indices.dtype());
      }
    }
    if (forms.empty()) return;
    for (const auto& [input, form] : forms) {
      // Most branches of a wide Case lack most gradients, so they share the zeros.
      const bool shares_zeros = form.is_dense && std::ssize(branches) > kMostBranchesPerGradient;
      if (shares_zeros) sums_[input] = dense_result(input, {});
    }
    std::vector<std::shared_ptr<Region>> regions;
    for (const Branch& branch : branches) {
      give_results(branch, forms);
      regions.push_back(branch.region);
    }
    const std::vector<Output> outputs = outputs_of(
        graph_, add_branches(change_, {.attrs = {{kIsGradient, true}}}, owner_.op->name == "Case",
                             edge_in(graph_, selector), regions));
    auto output = outputs.begin();
    for (const auto& [input, form] : forms) {
      if (form.is_dense) sums_[input] = *output++;
      if (form.index_dtype == DType::kInvalid) continue;
      rows_[input].push_back({{}, {.values = output[0], .indices = output[1], .dense_shape = {}}});
      output += 2;
    }
  }

  void hand_over() {
    for (const auto& [input, parts] : rows_) {
      SparseRows rows = sum_by_kind(parts, context_.input(input)).rows;
      rows.dense_shape = shape_tensor(context_.input(input));
      context_.set_sparse(input, rows);
    }
    for (const auto& [input, sum] : sums_) {
      if (context_.running_sums.contains(input)) {
        context_.running_sums[input] = sum;
      } else {
        context_.set(input, sum);
      }
    }
    // As in TensorFlow, an input that the results depend on gets zeros if no branch gives it more.
    const std::vector<bool> behind = inputs_behind_gradients(context_, owner_);
    for (int i = 1; i < context_.input_count(); ++i) {
      if (context_.needs(i) && behind[i] && !sums_.contains(i) && !rows_.contains(i)) {
        context_.set(i, zero_gradient(context_.input(i)));
      }
    }
  }

  BackpropContext& context_;
  const Node& owner_;
  Change change_;
  const Graph graph_;
  std::vector<Output> result_gradients_;
  std::map<int, Output> sums_;                 // By input.
  std::map<int, std::vector<Gradient>> rows_;  // Likewise, from each link of the chain.
};

}  // namespace

void differentiate_branches(GradientContext& context) { BranchGradient(context).build(); }

}  // namespace kiln
