#include <gtest/gtest.h>

#include "kiln/explanation.h"
#include "kiln/ops/conv.h"
#include "kiln/ops/quantization.h"
#include "kiln/ops/state.h"
#include "kiln/session.h"

namespace kiln {
namespace {

TEST(QuantizedWeights, AreDequantizedAndPackedOnce) {
  const Graph graph;
  const Output image = ops::placeholder(graph, DType::kFloat32, {1, 8, 8, 256});
  const Output codes = ops::constant(graph, Tensor(DType::kQUInt8, {1, 1, 256, 512}));
  const Output result =
      ops::conv2d(image, ops::dequantize(codes, -1, 1, {.mode = ops::QuantizeMode::kMinFirst}));
  Session session(graph);
  const Explanation plan = session.prepare({.feeds = {image}, .fetches = {result}}).explain();
  EXPECT_EQ(plan.packed.size(), 1U);
  ASSERT_EQ(plan.kernels.size(), 1U);
  EXPECT_NE(plan.kernels[0].op, "Dequantize");
}

}  // namespace
}  // namespace kiln
