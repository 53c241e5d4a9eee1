// StridedCopy on every element size in the table of dtypes, even those that no tensor has yet.
#include "ops/array/strided_copy.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>
#include <vector>

#include "kiln/ops/state.h"
#include "kiln/session.h"
#include "ops/common/builder.h"
#include "runtime/graph/change.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

// Runs the copy as the kernel of an op on bytes, since it needs a RunContext.
Tensor run_copy(const StridedCopy& copy, const Tensor& source) {
  const Graph graph;
  Change(graph, Location::here(), "register a copy")
      .register_op({.name = "Copy",
                    .inputs = {input(DType::kUInt8)},
                    .infer =
                        [](InferContext& context) {
                          const auto& given = std::any_cast<const StridedCopy&>(context.op().data);
                          context.add_output(DType::kUInt8, {given.bytes()});
                        },
                    .prepare = [](PrepareContext& context) -> Kernel {
                      return [given = std::any_cast<StridedCopy>(context.op().data)](
                                 RunContext& run) { given(run, run.input(0), run.output(0)); };
                    },
                    .data = copy});
  const Output result = add_tensor(graph, "Copy", {source});
  return Session(graph).run(std::vector<Output>{result}).at(0);
}

// The bytes of a grid of rank 3, taken one element at a time.
std::vector<std::uint8_t> bytes_in(const Grid& grid, const Tensor& source, std::int64_t size) {
  const Values<std::uint8_t> bytes = source.values<std::uint8_t>();
  std::vector<std::uint8_t> result;
  for (std::int64_t i = 0; i < grid.size(0); ++i) {
    for (std::int64_t j = 0; j < grid.size(1); ++j) {
      for (std::int64_t k = 0; k < grid.size(2); ++k) {
        const std::int64_t element =
            grid.offset() + (i * grid.stride(0)) + (j * grid.stride(1)) + (k * grid.stride(2));
        const std::uint8_t* first = bytes.data() + (element * size);
        result.insert(result.end(), first, first + size);
      }
    }
  }
  return result;
}

TEST(StridedCopy, MovesElementsOfEverySize) {
  const Shape shape = {3, 70, 40};
  const Grid whole(shape);
  std::vector<Grid> grids = {whole, whole.first_everywhere(), Grid(whole).reverse(2),
                             Grid(whole).permute(std::vector<std::int64_t>{0, 2, 1})};
  // Short contiguous runs are moved as single units, each size of which has its own loop.
  for (const int width : {1, 2, 3, 4, 5, 20, 32}) grids.push_back(Grid(whole).narrow(2, 1, width));

  std::set<std::int64_t> sizes;
  for (const DTypeTraits& row : kDTypeTable) {
    if (row.size > 0) sizes.insert(row.size);
  }
  for (const std::int64_t size : sizes) {
    Tensor source(DType::kUInt8, {shape.num_elements() * size});
    int next = 0;
    for (std::uint8_t& byte : source.mutable_values<std::uint8_t>()) {
      byte = static_cast<std::uint8_t>(1 + (next++ % 251));
    }
    for (std::size_t i = 0; i < grids.size(); ++i) {
      const Tensor copied = run_copy(StridedCopy(size, grids[i], grids[i].dense()), source);
      EXPECT_TRUE(
          std::ranges::equal(copied.values<std::uint8_t>(), bytes_in(grids[i], source, size)))
          << "grid " << i << ", with elements of " << size << " bytes";
    }
  }
}

TEST(StridedCopy, RefusesADTypeThatIsNotBytes) {
  const Grid grid(Shape({2}));
  EXPECT_THROW(StridedCopy(DType::kVariant, grid, grid), InvalidArgumentError);
}

}  // namespace
}  // namespace kiln
