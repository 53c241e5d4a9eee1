#include "ops/extended/recurrent/lstm_steps.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "ops/common/arithmetic_costs.h"
#include "ops/common/cost_rules.h"
#include "ops/common/run_workers.h"
#include "ops/kernels/isa.h"
#include "ops/kernels/loops/elementwise.h"
#include "ops/kernels/product.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

struct LstmLayout {
  explicit LstmLayout(const OpContext& context)
      : time(context.shape(kStepsGates)[0]),
        batch(context.shape(kStepsCsPrev)[0]),
        units(context.shape(kStepsCsPrev)[1]),
        peephole(context.attrs().get_bool("use_peephole")),
        f_gate(context.attrs().get_bool("forget_gate_first") ? units : 2 * units),
        c_gate((3 * units) - f_gate),
        o_gate(3 * units) {}

  std::int64_t state_size() const { return batch * units; }
  std::int64_t steps(const RunContext& run) const {
    const std::int64_t length = *run.input<std::int64_t>(kStepsLength);
    require(length >= 0 && length <= time, "seq_len_max must be between 0 and the ", time,
            " steps of x, but is ", length);
    return length;
  }

  std::int64_t time;
  std::int64_t batch;
  std::int64_t units;
  bool peephole;
  // Where they begin in a row of gates.
  std::int64_t f_gate;
  std::int64_t c_gate;
  std::int64_t o_gate;
};

// Multiplies [batch, depth] by the packed weights, and adds a tensor of the result's shape.
class StepProduct {
 public:
  StepProduct(PrepareContext& context, std::int64_t batch, std::int64_t depth, std::int64_t columns)
      : product_({.rows = batch,
                  .columns = columns,
                  .depth = depth,
                  .narrow = kernels::is_narrow(depth, columns)},
                 kernels::Target::host(context.threads())),
        scratch_(reserve_floats(context, product_.scratch_floats())),
        depth_(depth) {}

  void operator()(const RunContext& run, const float* left, const float* added, float* out) const {
    product_.run([&](kernels::Sweep& sweep) { sweep_plain({left, depth_}, sweep); },
                 {run.input<float>(kStepsWeights)}, {.data = out, .epilogue = {.residual = added}},
                 run.scratch<float>(scratch_), RunWorkers(run));
  }

 private:
  kernels::Product product_;
  ScratchBlock scratch_;
  std::int64_t depth_;
};

struct LstmConstants {
  float forget_bias;
  float cell_clip;
};

// Computes one row of each result, from `at` on, from its gates and its last cell state.
void activate_row(const RunContext& run, const LstmLayout& layout, LstmConstants constants,
                  float* gates, const float* cs_prev, std::int64_t at) {
  constexpr unsigned kSecondIsScalar = 2;
  const auto& loops = kernels::table<kernels::ElementwiseKernels>();
  const auto apply = [&](kernels::Loop loop, float* out, const float* a, const float* b = nullptr,
                         unsigned repeated = 0) {
    loop(out, a, b, nullptr, layout.units, repeated);
  };
  const auto result = [&](LstmResult index) { return run.output<float>(index) + at; };
  float* const cs = result(kLstmCs);
  float* const spare = result(kLstmH);  // It is written last.
  const auto open_gate = [&](LstmResult index, float* gate, const float* state, int weights) {
    if (layout.peephole) {
      apply(loops.mul, spare, state, run.input<float>(weights));
      apply(loops.add, gate, gate, spare);
    }
    apply(loops.sigmoid, result(index), gate);
  };
  float* const forget = gates + layout.f_gate;
  apply(loops.add, forget, forget, &constants.forget_bias, kSecondIsScalar);
  open_gate(kLstmI, gates, cs_prev, kStepsWci);
  open_gate(kLstmF, forget, cs_prev, kStepsWcf);
  apply(loops.tanh, result(kLstmCi), gates + layout.c_gate);
  apply(loops.mul, cs, result(kLstmI), result(kLstmCi));
  apply(loops.mul, spare, result(kLstmF), cs_prev);
  apply(loops.add, cs, cs, spare);
  if (constants.cell_clip > 0) {
    const float least = -constants.cell_clip;
    apply(loops.minimum, cs, cs, &constants.cell_clip, kSecondIsScalar);
    apply(loops.maximum, cs, cs, &least, kSecondIsScalar);
  }
  apply(loops.tanh, result(kLstmCo), cs);
  open_gate(kLstmO, gates + layout.o_gate, cs, kStepsWco);
  apply(loops.mul, result(kLstmH), result(kLstmO), result(kLstmCo));
}

void infer_lstm_steps(InferContext& context) {
  const Shape shape = concat_shapes({context.shape(kStepsGates)[0]}, context.shape(kStepsCsPrev));
  for (int i = 0; i < kLstmResultCount; ++i) context.add_output(DType::kFloat32, shape);
}

Kernel prepare_lstm_steps(PrepareContext& context) {
  const LstmLayout layout(context);
  const std::int64_t size = layout.state_size();
  if (size == 0) return [layout](RunContext& run) { layout.steps(run); };
  const LstmConstants constants = {context.attrs().get_float("forget_bias"),
                                   context.attrs().get_float("cell_clip")};
  const StepProduct multiply(context, layout.batch, layout.units, 4 * layout.units);
  const ScratchBlock scratch = reserve_floats(context, 4 * size);
  return [=](RunContext& run) {
    constexpr double kCyclesPerUnit = 8;
    const std::int64_t steps = layout.steps(run);
    const auto* cs_prev = run.input<float>(kStepsCsPrev);
    const auto* h_prev = run.input<float>(kStepsHPrev);
    auto* gates = run.scratch<float>(scratch);
    for (std::int64_t step = 0; step < steps; ++step) {
      multiply(run, h_prev, run.input<float>(kStepsGates) + (step * 4 * size), gates);
      run.parallel_ranges(layout.batch, kCyclesPerUnit * static_cast<double>(layout.units),
                          [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
                            for (std::int64_t row = begin; row < end; ++row) {
                              const std::int64_t at = row * layout.units;
                              activate_row(run, layout, constants, gates + (4 * at), cs_prev + at,
                                           (step * size) + at);
                            }
                          });
      cs_prev = run.output<float>(kLstmCs) + (step * size);
      h_prev = run.output<float>(kLstmH) + (step * size);
    }
    for (int i = 0; i < kLstmResultCount; ++i) {
      std::fill_n(run.output<float>(i) + (steps * size), (layout.time - steps) * size, 0.0F);
    }
  };
}

// Takes one row of one step back. `h_gradient` is that of the row's output, from all its uses.
// Output 1 carries the gradient of the cell state from step to step.
void differentiate_row(const RunContext& run, const LstmLayout& layout, std::int64_t step,
                       std::int64_t row, const float* h_gradient) {
  const std::int64_t at = ((step * layout.batch) + row) * layout.units;
  const auto result = [&](int index) { return run.input<float>(kStepsResults + index) + at; };
  const float* cs_prev =
      step > 0 ? result(kLstmCs) - layout.state_size() : run.input<float>(kStepsCsPrev) + at;
  const float* cs_gradient = run.input<float>(kStepsCsGradient) + at;
  float* gates = run.output<float>(0) + (4 * at);
  float* carried = run.output<float>(1) + (row * layout.units);
  for (std::int64_t u = 0; u < layout.units; ++u) {
    const float i = result(kLstmI)[u];
    const float f = result(kLstmF)[u];
    const float o = result(kLstmO)[u];
    const float ci = result(kLstmCi)[u];
    const float co = result(kLstmCo)[u];
    const float d_o = o * (1 - o) * h_gradient[u] * co;
    float d_cs = ((1 - (co * co)) * h_gradient[u] * o) + (carried[u] + cs_gradient[u]);
    if (layout.peephole) d_cs += d_o * run.input<float>(kStepsWco)[u];
    const float d_i = i * (1 - i) * d_cs * ci;
    const float d_f = f * (1 - f) * d_cs * cs_prev[u];
    gates[u] = d_i;
    gates[layout.f_gate + u] = d_f;
    gates[layout.c_gate + u] = (1 - (ci * ci)) * d_cs * i;
    gates[layout.o_gate + u] = d_o;
    carried[u] = d_cs * f;
    if (!layout.peephole) continue;
    carried[u] += (d_i * run.input<float>(kStepsWci)[u]) + (d_f * run.input<float>(kStepsWcf)[u]);
    run.output<float>(2)[u] += d_i * cs_prev[u];
    run.output<float>(3)[u] += d_f * cs_prev[u];
    run.output<float>(4)[u] += d_o * result(kLstmCs)[u];
  }
}

void infer_lstm_steps_back(InferContext& context) {
  const Shape& results = context.shape(kStepsResults);
  context.add_output(DType::kFloat32, {results[0], results[1], multiply_dims(4, results[2])});
  for (const int index : {kStepsCsPrev, kStepsWci, kStepsWcf, kStepsWco}) {
    context.add_output(DType::kFloat32, context.shape(index));
  }
}

Kernel prepare_lstm_steps_back(PrepareContext& context) {
  const LstmLayout layout(context);
  const std::int64_t size = layout.state_size();
  std::vector<std::int64_t> counts;
  for (int i = 0; i < context.output_count(); ++i) {
    counts.push_back(context.output_shape(i).num_elements());
  }
  std::optional<StepProduct> multiply;
  if (size > 0) multiply.emplace(context, layout.batch, 4 * layout.units, layout.units);
  const ScratchBlock scratch = reserve_floats(context, size);
  return [=](RunContext& run) {
    const std::int64_t steps = layout.steps(run);
    for (int i = 0; i < std::ssize(counts); ++i) std::fill_n(run.output<float>(i), counts[i], 0.0F);
    if (!multiply) return;
    for (std::int64_t step = steps - 1; step >= 0; --step) {
      const float* h_gradient = run.input<float>(kStepsHGradient) + (step * size);
      if (step + 1 < steps) {
        const float* next_gates = run.output<float>(0) + ((step + 1) * 4 * size);
        (*multiply)(run, next_gates, h_gradient, run.scratch<float>(scratch));
        h_gradient = run.scratch<float>(scratch);
      }
      for (std::int64_t row = 0; row < layout.batch; ++row) {
        differentiate_row(run, layout, step, row, h_gradient + (row * layout.units));
      }
    }
  };
}

double lstm_steps_cost(const SizedContext& context) {
  const LstmLayout layout(context);
  return kMultiplyAddCost * known_elements({layout.time, layout.batch, layout.units}) * 4 *
         static_cast<double>(layout.units);
}

}  // namespace

void register_lstm_steps_ops(OpRegistry& registry) {
  const auto add = [&](const char* name, int last_input, InferFn infer, PrepareFn prepare) {
    std::vector<Param> inputs(last_input + 1, input(DType::kFloat32));
    inputs[kStepsLength] = input(DType::kInt64);
    registry.add({.name = name,
                  .inputs = inputs,
                  .traits = {.internal = true},
                  .infer = infer,
                  .prepare = prepare,
                  .cost = lstm_steps_cost,
                  .gradient = kNoGradient});
  };
  add("_LstmSteps", kStepsHPrev, infer_lstm_steps, prepare_lstm_steps);
  add("_LstmStepsBack", kStepsHGradient, infer_lstm_steps_back, prepare_lstm_steps_back);
}

}  // namespace kiln
