// _Attention and _AttentionGrad; see attention_attrs.h.
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "ops/common/arithmetic_costs.h"
#include "ops/common/chain_attr.h"
#include "ops/common/cost_rules.h"
#include "ops/common/run_workers.h"
#include "ops/kernels/attention.h"
#include "ops/patterns/attention_attrs.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

// Where the matrices of a MatrixView lie in its tensor, in elements.
struct MatrixLayout {
  MatrixLayout(const Shape& shape, const std::vector<std::int64_t>& order) {
    const auto stride_of = [&](std::int64_t axis) {
      return product_of_dims(shape, static_cast<int>(axis) + 1, shape.rank());
    };
    const std::int64_t row_axis = order[order.size() - 2];
    rows = shape[static_cast<int>(row_axis)];
    columns = shape[-1];
    row_stride = stride_of(row_axis);
    for (auto axis = order.rbegin() + 2; axis != order.rend(); ++axis) {
      heads.dimensions.push_back({shape[static_cast<int>(*axis)], stride_of(*axis)});
    }
  }

  kernels::Matrices at(const float* data) const { return {data, row_stride, 1, &heads}; }
  kernels::ResultMatrices result_at(float* data) const { return {data, row_stride, &heads}; }

  std::int64_t rows;
  std::int64_t columns;
  std::int64_t row_stride;
  kernels::BatchMap heads;
};

MatrixLayout input_layout(const OpContext& context, int index) {
  return {context.shape(index), context.attrs().get_ints(attention_attrs::input_order(index))};
}

kernels::AttentionShape attention_shape(const OpContext& context) {
  const MatrixLayout queries = input_layout(context, 0);
  const MatrixLayout values = input_layout(context, 2);
  return {.heads = context.shape(0).num_elements() / (queries.rows * queries.columns),
          .queries = queries.rows,
          .keys = values.rows,
          .depth = queries.columns,
          .value_depth = values.columns};
}

// The chain of one stage, and where its operands are for each head.
class ScoreChain {
 public:
  ScoreChain(const OpContext& context, const char* name, std::int64_t keys) : keys_(keys) {
    if (!context.attrs().has(name)) return;
    attr_ = context.attrs().get_object<ChainAttr>(name);
    for (const int input : attr_->inputs) operands_.push_back(measure(context, input));
  }

  void apply(const RunContext& run, std::int64_t head, kernels::Range rows, float* scores) const {
    if (!attr_) return;
    kernels::Chain::Operands bound;
    for (std::size_t i = 0; i < operands_.size(); ++i) {
      bound[i] = operands_[i].matrix;
      bound[i].data = run.input(attr_->inputs[i]) + operands_[i].heads.matrix(head);
    }
    attr_->chain.apply(bound, scores, keys_, rows, {0, keys_});
  }

 private:
  struct Operand {
    kernels::ChainOperand matrix{};
    kernels::BatchMap heads;  // In bytes.
  };

  static Operand measure(const OpContext& context, int input) {
    Operand operand;
    const Shape& shape = context.shape(input);
    if (shape.num_elements() == 1) return operand;
    const Shape& scores = context.attrs().get_shape(attention_attrs::scores_shape(input));
    auto bytes = static_cast<std::int64_t>(size_of(context.dtype(input)));
    for (int back = 1; back <= scores.rank(); ++back) {
      const std::int64_t size = back <= shape.rank() ? shape[-back] : 1;
      const std::int64_t stride = size == 1 ? 0 : bytes;
      if (back == 1) operand.matrix.column_bytes = stride;
      if (back == 2) operand.matrix.row_bytes = stride;
      if (back > 2) operand.heads.dimensions.push_back({scores[-back], stride});
      bytes *= size;
    }
    return operand;
  }

  std::int64_t keys_;
  std::shared_ptr<const ChainAttr> attr_;
  std::vector<Operand> operands_;
};

class AttentionKernel {
 public:
  explicit AttentionKernel(PrepareContext& context)
      : attention_(attention_shape(context), kernels::Target::host(context.threads()),
                   /*backward=*/context.output_count() > 1),
        scratch_(reserve_floats(context, attention_.scratch_floats())) {
    constexpr std::size_t kTableBytes = 1024;
    context.holds_tables(kTableBytes);
    for (int i = 0; context.attrs().has(attention_attrs::input_order(i)); ++i) {
      inputs_.push_back(input_layout(context, i));
    }
    for (int i = 0; i < context.output_count(); ++i) {
      outputs_.emplace_back(context.output_shape(i),
                            context.attrs().get_ints(attention_attrs::output_order(i)));
    }
    for (const char* name : attention_attrs::kChains) {
      chains_.emplace_back(context, name, inputs_[1].rows);
    }
  }

  void operator()(RunContext& run) const {
    const auto input = [&](int i) { return inputs_[i].at(run.input<float>(i)); };
    const auto output = [&](int i) { return outputs_[i].result_at(run.output<float>(i)); };
    const auto adjust = [&](kernels::ScoreStage stage, std::int64_t head, kernels::Range rows,
                            float* scores) {
      chains_[static_cast<std::size_t>(stage)].apply(run, head, rows, scores);
    };
    const kernels::AttentionOperands operands = {input(0), input(1), input(2)};
    float* scratch = run.scratch<float>(scratch_);
    if (outputs_.size() == 1) {
      attention_.run(operands, adjust, output(0), scratch, RunWorkers(run));
    } else {
      attention_.run_backward(operands, input(3), adjust, {output(0), output(1), output(2)},
                              scratch, RunWorkers(run));
    }
  }

 private:
  kernels::Attention attention_;
  ScratchBlock scratch_;
  std::vector<MatrixLayout> inputs_;
  std::vector<MatrixLayout> outputs_;
  std::vector<ScoreChain> chains_;
};

void infer_attention(InferContext& context) {
  for (int i = 0; context.attrs().has(attention_attrs::output_shape(i)); ++i) {
    context.add_output(DType::kFloat32,
                       context.attrs().get_shape(attention_attrs::output_shape(i)));
  }
}

double attention_cost(const SizedContext& context) {
  const auto [heads, queries, keys, depth, value_depth] = attention_shape(context);
  const std::int64_t terms =
      context.output_count() == 1 ? depth + value_depth : (3 * depth) + (2 * value_depth);
  return known_elements({heads, queries}) * static_cast<double>(keys) *
         ((kMultiplyAddCost * static_cast<double>(terms)) + kTranscendentalCost);
}

}  // namespace

void register_attention_ops(OpRegistry& registry) {
  for (const char* name : {"_Attention", "_AttentionGrad"}) {
    registry.add(
        {.name = name,
         .inputs = {mixed_list("T", DTypeSet::of({DType::kFloat32, DType::kBool}))},
         .traits = {.internal = true},
         .infer = infer_attention,
         .prepare = [](PrepareContext& context) -> Kernel { return AttentionKernel(context); },
         .cost = attention_cost,
         .gradient = kNoGradient});
  }
}

}  // namespace kiln
