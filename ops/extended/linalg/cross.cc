// Cross: the cross products of vectors of three elements, which lie along the last dimension.
#include "kiln/ops/decompositions.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/common/cost_rules.h"
#include "ops/common/scalar_math.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

void infer_cross(InferContext& context) {
  Shape shape = merge_shapes(context.shape(0), context.shape(1), "the shapes of the inputs");
  require_min_rank(shape, 1, "each input");
  require(shape[-1] == 3 || shape[-1] == kAny,
          "the last dimension must have 3 elements, but the shape is ", shape);
  if (shape.has_rank()) shape.set(-1, 3);
  context.add_output(context.dtype(0), shape);
}

Kernel prepare_cross(PrepareContext& context) {
  const std::int64_t count = context.shape(0).num_elements();
  return dispatch<kNumbers>(context.dtype(0), [&]<class T>() -> Kernel {
    return [count](RunContext& run) {
      const T* a = run.input<T>(0);
      const T* b = run.input<T>(1);
      T* out = run.output<T>(0);
      for (std::int64_t first = 0; first < count; first += 3) {
        for (int i = 0; i < 3; ++i) {
          const std::int64_t j = first + ((i + 1) % 3);
          const std::int64_t k = first + ((i + 2) % 3);
          out[first + i] =
              scalar::subtract(scalar::multiply(a[j], b[k]), scalar::multiply(a[k], b[j]));
        }
      }
    };
  });
}

void differentiate_cross(GradientContext& context) {
  if (context.needs(0)) context.set(0, ops::cross(context.input(1), context.grad()));
  if (context.needs(1)) context.set(1, ops::cross(context.grad(), context.input(0)));
}

}  // namespace

void register_cross_op(OpRegistry& registry) {
  registry.add({.name = "Cross",
                .inputs = {input("T", kNumbers), input("T", kNumbers)},
                .infer = infer_cross,
                .prepare = prepare_cross,
                .cost = cost_per_output_element<3>,
                .gradient = differentiate_cross});
}

Output ops::cross(const Operand& a, const Operand& b, const OpOptions& options, Location where) {
  return add_tensor("Cross", {a, b}, {}, options.name, where);
}

}  // namespace kiln
