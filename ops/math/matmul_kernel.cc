#include "ops/math/matmul_kernel.h"

#include <Eigen/Core>
#include <algorithm>
#include <type_traits>

#include "ops/common/fused_product.h"
#include "ops/common/run_workers.h"
#include "ops/common/scalar_math.h"
#include "ops/kernels/isa.h"

namespace kiln {
namespace {

using kernels::Range;
using kernels::RightLayout;

kernels::BatchMap map_batch(const Shape& batch, const Shape& operand) {
  kernels::BatchMap map;
  std::int64_t stride = 1;
  for (int axis = 1; axis <= batch.rank(); ++axis) {
    const std::int64_t size = axis + 2 <= operand.rank() ? operand[-axis - 2] : 1;
    if (batch[-axis] != 1) map.dimensions.push_back({batch[-axis], size == 1 ? 0 : stride});
    stride = multiply_dims(stride, size);
  }
  return map;
}

constexpr std::int64_t kBlock = 64;
// A worker's scratch holds a block of each operand, and then Eigen's packed form of each.
constexpr std::int64_t kScratchBlocks = 4;

template <class T>
using BlockMap = Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>,
                            Eigen::Unaligned, Eigen::OuterStride<>>;

// Copies a block of a `[height, width]` matrix, so that one instance of Eigen's product serves all
// the transposes.
template <class T>
BlockMap<T> copy_block(const T* matrix, std::int64_t height, std::int64_t width, bool transposed,
                       Range rows, Range columns, T* to) {
  for (std::int64_t r = rows.begin; r < rows.end; ++r) {
    for (std::int64_t c = columns.begin; c < columns.end; ++c) {
      to[((r - rows.begin) * kBlock) + c - columns.begin] =
          matrix[transposed ? (c * height) + r : (r * width) + c];
    }
  }
  return {to, rows.size(), columns.size(), Eigen::OuterStride<>(kBlock)};
}

// Tells Eigen's product where to pack its operands.
struct PackingSpace : Eigen::internal::level3_blocking<double, double> {
  explicit PackingSpace(double* two_blocks) {
    m_mc = m_nc = m_kc = kBlock;
    m_blockA = two_blocks;
    m_blockB = two_blocks + (kBlock * kBlock);
  }
};

// Does `out.noalias() += left * right`, but packs the operands in `two_blocks`. Written that way,
// Eigen would pack them on the stack, and take 64 KiB of it.
void add_block_product(const BlockMap<double>& left, const BlockMap<double>& right,
                       BlockMap<double>& out, double* two_blocks) {
  using Eigen::RowMajor;
  PackingSpace space(two_blocks);
  Eigen::internal::general_matrix_matrix_product<
      Eigen::Index, double, RowMajor, false, double, RowMajor, false, RowMajor,
      1>::run(out.rows(), out.cols(), left.cols(), left.data(), left.outerStride(), right.data(),
              right.outerStride(), out.data(), 1, out.outerStride(), 1.0, space);
}

Range block_at(std::int64_t index, std::int64_t size) {
  return {index * kBlock, std::min((index + 1) * kBlock, size)};
}

template <class T>
void multiply_block(const MatMulLayout& layout, const RunContext& run, std::int64_t batch,
                    Range rows, Range columns, T* scratch) {
  const T* a = run.input<T>(0) + (layout.a_map.matrix(batch) * layout.rows * layout.depth);
  const T* b = run.input<T>(1) + (layout.b_map.matrix(batch) * layout.depth * layout.columns);
  T* first =
      run.output<T>(0) + (((batch * layout.rows) + rows.begin) * layout.columns) + columns.begin;
  BlockMap<T> out(first, rows.size(), columns.size(), Eigen::OuterStride<>(layout.columns));
  out.setZero();
  for (std::int64_t slice = 0; slice * kBlock < layout.depth; ++slice) {
    const Range depth = block_at(slice, layout.depth);
    const BlockMap<T> left =
        copy_block(a, layout.rows, layout.depth, layout.transpose_a, rows, depth, scratch);
    const BlockMap<T> right = copy_block(b, layout.depth, layout.columns, layout.transpose_b, depth,
                                         columns, scratch + (kBlock * kBlock));
    if constexpr (std::is_floating_point_v<T>) {
      add_block_product(left, right, out, scratch + (2 * kBlock * kBlock));
    } else {
      out += left.lazyProduct(right);
    }
  }
}

template <class T>
Kernel prepare_blocks(PrepareContext& context, const MatMulLayout& layout) {
  const ScratchBlock scratch =
      context.reserve_worker_scratch(kScratchBlocks * kBlock * kBlock * sizeof(T));
  return [layout, scratch](RunContext& run) {
    const std::int64_t down = divide_up(layout.rows, kBlock);
    const std::int64_t across = divide_up(layout.columns, kBlock);
    const double cycles =
        static_cast<double>(layout.depth) *
        static_cast<double>(block_at(0, layout.rows).size() * block_at(0, layout.columns).size());
    run.parallel_ranges(
        layout.batch * down * across, cycles,
        [&](std::int64_t begin, std::int64_t end, int worker) {
          for (std::int64_t i = begin; i < end; ++i) {
            multiply_block(layout, run, i / across / down, block_at(i / across % down, layout.rows),
                           block_at(i % across, layout.columns), run.scratch<T>(scratch, worker));
          }
        });
  };
}

}  // namespace

MatMulLayout::MatMulLayout(const Shape& a, const Shape& b, bool transpose_a, bool transpose_b)
    : transpose_a(transpose_a),
      transpose_b(transpose_b),
      rows(a[transpose_a ? -1 : -2]),
      depth(a[transpose_a ? -2 : -1]),
      columns(b[transpose_b ? -2 : -1]) {
  const Shape b_batch = sub_shape(b, 0, b.rank() - 2);
  const Shape both = broadcast_shapes(sub_shape(a, 0, a.rank() - 2), b_batch);
  if (b_batch.num_elements() == 1 && !transpose_a) {
    rows = multiply_dims(rows, both.num_elements());  // All of `a` is one tall matrix.
    return;
  }
  batch = both.num_elements();
  a_map = map_batch(both, a);
  b_map = map_batch(both, b);
}

std::int64_t MatMulLayout::packed_floats() const {
  const kernels::Panels panels(kernels::active_isa(), kernels::is_narrow(depth, columns));
  return panels.floats(depth, columns);
}

Kernel prepare_tiled_matmul(PrepareContext& context, const MatMulLayout& layout,
                            TiledMatMulOptions options) {
  const auto target = kernels::Target::host(context.threads());
  const RightLayout unpacked = layout.transpose_b ? RightLayout::kTransposed : RightLayout::kPlain;
  const kernels::Product product({.batch = layout.batch,
                                  .rows = layout.rows,
                                  .columns = layout.columns,
                                  .depth = layout.depth,
                                  .right = options.packed ? RightLayout::kPacked : unpacked,
                                  .copies_left = layout.transpose_a,
                                  .narrow = kernels::is_narrow(layout.depth, layout.columns),
                                  .symmetric = options.symmetric},
                                 target);
  const std::int64_t b_floats =
      options.packed ? layout.packed_floats() : layout.depth * layout.columns;
  const ScratchBlock scratch = reserve_floats(context, product.scratch_floats());
  return [layout, product, b_floats, scratch, output = OutputBinding(context)](RunContext& run) {
    const kernels::Matrices a = {run.input<float>(0),
                                 layout.transpose_a ? layout.rows : layout.depth,
                                 layout.rows * layout.depth, &layout.a_map};
    const kernels::Matrices b = {run.input<float>(1),
                                 layout.transpose_b ? layout.depth : layout.columns, b_floats,
                                 &layout.b_map};
    const auto sweep_a = layout.transpose_a ? kernels::sweep_transposed : kernels::sweep_plain;
    kernels::BoundChain chain;
    product.run([&](kernels::Sweep& sweep) { sweep_a(a, sweep); }, b, output.bind(run, chain),
                run.scratch<float>(scratch), RunWorkers(run));
  };
}

Kernel prepare_eigen_matmul(PrepareContext& context, const MatMulLayout& layout) {
  constexpr DTypeSet kOnEigen = kSigned.without(DType::kFloat32);
  return dispatch<kOnEigen>(context.dtype(0), [&]<class T>() {
    return prepare_blocks<scalar::Wrapping<T>>(context, layout);
  });
}

}  // namespace kiln
