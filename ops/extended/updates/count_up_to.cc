// CountUpTo and its Resource form: add 1 to a scalar variable, and give its value from before. They
// fail once it has reached `limit`, which is how TensorFlow 1 ends the last epoch.
#include <limits>

#include "kiln/error.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

void infer_count_up_to(InferContext& context) {
  context.attrs().get_int("limit");
  context.add_output(context.dtype(0), with_rank(context.shape(0), 0, "the variable"));
}

Kernel prepare_count_up_to(PrepareContext& context) {
  const std::int64_t limit = context.attrs().get_int("limit");
  return dispatch<kIndices>(context.dtype(0), [&]<class T>() -> Kernel {
    return [limit](RunContext& run) {
      T& count = *run.variable<T>(0);
      if (count >= limit || count == std::numeric_limits<T>::max()) {
        throw OutOfRangeError(cat("Reached limit of ", limit));
      }
      *run.output<T>(0) = count++;
    };
  });
}

}  // namespace

void register_count_up_to_ops(OpRegistry& registry) {
  for (const char* name : {"CountUpTo", "ResourceCountUpTo"}) {
    registry.add({.name = name,
                  .inputs = {input("T", kIndices).updated()},
                  .attrs = {"limit"},
                  .infer = infer_count_up_to,
                  .prepare = prepare_count_up_to,
                  .gradient = kNoGradient});
  }
}

}  // namespace kiln
