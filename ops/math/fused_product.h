// What matrix products and convolutions share: taking the ops after them into the tile's epilogue,
// and running the drivers of ops/kernels on the session's threads.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "ops/kernels/product.h"
#include "runtime/op/op.h"

namespace kiln {

struct Value;

class RunWorkers final : public kernels::Workers {
 public:
  explicit RunWorkers(const RunContext& run) : run_(run) {}
  void run(std::int64_t count, Task task) const override { run_.parallel_for(count, task); }

 private:
  const RunContext& run_;
};

ScratchBlock reserve_floats(PrepareContext& context, std::int64_t count);

// Replaces the float32 result of `product`, and whatever follows it that an epilogue can do, with
// one op of `type`. That takes the two operands, and then the epilogue's.
void fuse_product(Rewriter& rewriter, Instr& product, std::string_view type, Value* left,
                  Value* right, Attrs attrs, bool takes_epilogue = true);

// The definition of such an op.
OpDef fused_product_op(std::string_view type, PrepareFn prepare);

// The definition of an op that packs its one input into as many floats as the attribute "floats".
OpDef packing_op(std::string_view type, PrepareFn prepare);

// Finds a product's output, and its epilogue if fuse_product() gave it one.
class OutputBinding {
 public:
  explicit OutputBinding(const OpContext& context);
  kernels::ProductOutput bind(const RunContext& run) const;

 private:
  std::vector<std::int64_t> inputs_;  // Of the scale, bias, residual and gate; 0 for none.
  kernels::Epilogue epilogue_;
};

}  // namespace kiln
