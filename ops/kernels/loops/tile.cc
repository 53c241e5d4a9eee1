#include "ops/kernels/loops/tile.h"

#include "ops/kernels/loops/epilogue.h"
#include "ops/kernels/loops/packet.h"
#include "ops/kernels/loops/paired_tile.h"

namespace kiln::kernels::KILN_ISA_NAMESPACE {
namespace {

// Stores sums that start at `column` of the strip and at `rows` of the output.
template <int kRows, int kPackets, typename Lanes>
KILN_INLINE void store_sums(Sums<kRows, kPackets>& sums, const Strip& strip, const int64_t* rows,
                            int64_t column, Lanes lanes) {
  const int64_t origin = strip.origin + column;
  if (strip.accumulate) sums.add_rows(strip.out + origin, rows, lanes);
  if (strip.epilogue != nullptr) {
    sums.finish(*strip.epilogue, strip.first_column + column, origin, rows, lanes);
  }
  sums.write(strip.out + origin, rows, lanes);
}

// For code that always takes kTileRows rows: the first one stands in for those that are missing.
KILN_INLINE int row_or_first(const Strip& strip, int row) {
  return row < strip.row_count ? row : 0;
}

// Stores the strip's last columns, which do not fill a tile, from `spilled`, whose rows are
// kPanelWidth apart. It is not inlined, so that all shapes of tile share one copy of its code.
__attribute__((noinline)) void store_ragged(const float* spilled, const Strip& strip, int column) {
  int64_t rows[kTileRows];
  const float* sources[kTileRows];
  for (int r = 0; r < kTileRows; ++r) {
    rows[r] = strip.out_rows[row_or_first(strip, r)];
    sources[r] = spilled + row_or_first(strip, r) * kPanelWidth;
  }
  each_packet(strip.columns - column, [&](int64_t c, auto lanes) KILN_INLINE_LAMBDA {
    Sums<kTileRows, 1> sums;
    sums.each([&](Packet& sum, int r, int) KILN_INLINE_LAMBDA { sum = load(sources[r] + c); });
    store_sums(sums, strip, rows, column + c, lanes);
  });
}

// Adds the terms at depth `k`: a row of weights times one float of each left row.
template <int kRows, int kPackets>
KILN_INLINE void multiply_at_depth(Sums<kRows, kPackets>& sums, const float* const (&rows)[kRows],
                                   int64_t k, const float* weights, int64_t panel_stride) {
  Packet right[kPackets];
  KILN_UNROLL
  for (int p = 0; p < kPackets; ++p) {
    right[p] = load(weights + p / kPanelPackets * panel_stride + p % kPanelPackets * kLanes);
  }
  KILN_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const Packet left = broadcast(rows[r][k]);
    KILN_UNROLL
    for (int p = 0; p < kPackets; ++p) sums.at[r][p] = mul_add(left, right[p], sums.at[r][p]);
  }
}

// Asks for the lines that a tile will read or write when its sums are complete.
template <int kRows, int kPackets>
KILN_INLINE void prefetch_tile(const float* matrix, const Strip& strip, int column) {
  if (matrix == nullptr) return;
  const float* first = opaque(matrix + strip.origin + column);
  KILN_UNROLL
  for (int r = 0; r < kRows; ++r) {
    KILN_UNROLL
    for (int c = 0; c < kPackets * kLanes; c += kLineFloats) {
      prefetch(first + strip.out_rows[r] + c);
    }
  }
}

// Asks for all that a tile will read or write when its sums are complete.
template <int kRows, int kPackets>
KILN_INLINE void prefetch_results(const Strip& strip, int column) {
  prefetch_tile<kRows, kPackets>(strip.out, strip, column);
  if (strip.epilogue != nullptr) {
    prefetch_tile<kRows, kPackets>(strip.epilogue->residual, strip, column);
    prefetch_tile<kRows, kPackets>(strip.epilogue->gate, strip, column);
  }
}

template <int kRows, int kPackets>
KILN_INLINE void store_tile(Sums<kRows, kPackets>& sums, const Strip& strip, int column) {
  if constexpr (kPackets <= kPanelPackets) {
    if (column + kPackets * kLanes > strip.columns) {
      float spilled[kRows * kPanelWidth];
      sums.each([&](Packet& sum, int r, int c)
                    KILN_INLINE_LAMBDA { store(spilled + r * kPanelWidth + c, sum); });
      store_ragged(spilled, strip, column);
      return;
    }
  }
  store_sums(sums, strip, strip.out_rows, column, AllLanes{});
}

// The tile that starts at `column`, which is a multiple of kPanelWidth.
template <int kRows, int kPackets>
KILN_INLINE void multiply_tile(const Strip& strip, int column) {
  const int64_t panel = column / kPanelWidth * strip.panel_stride;
  const float* weights = strip.weights + panel;
  uintptr_t ahead = strip.ahead + panel * sizeof(float);
  Sums<kRows, kPackets> sums;
  sums.clear();
  prefetch_results<kRows, kPackets>(strip, column);
  const int64_t end = strip.shift + strip.depth;
  const int64_t stride = strip.weight_stride;
  for (int segment = 0; segment < strip.segments; ++segment) {
    const float* rows[kRows];
    KILN_UNROLL
    for (int r = 0; r < kRows; ++r) rows[r] = strip.rows[segment * kTileRows + r];
    // The pragma unrolls this loop, because unrolling it by hand makes GCC spill the sums.
#pragma GCC unroll 2
    for (int64_t k = strip.shift; k < end; ++k, weights += stride, ahead += strip.ahead_stride) {
      prefetch(reinterpret_cast<const void*>(ahead));  // NOLINT(performance-no-int-to-ptr)
      multiply_at_depth(sums, rows, k, weights, strip.panel_stride);
    }
  }
  store_tile(sums, strip, column);
}

// The strip's last tile, if that is kHalves half packets wide.
template <int kRows, int kHalves>
__attribute__((noinline)) void multiply_paired_tile(const Strip& strip, int column) {
  constexpr int kPackets = (kHalves + 1) / 2;
  prefetch_results<kRows, kPackets>(strip, column);
  Sums<kRows, kPackets> sums;
  sum_in_pairs<kHalves>(strip, column / kPanelWidth * strip.panel_stride, sums);
  store_tile(sums, strip, column);
}

// The columns from `column` on: tiles of kPackets packets, and then a narrower one.
template <int kRows, int kPackets>
__attribute__((noinline)) void multiply_columns(const Strip& strip, int column) {
  constexpr int kWidth = kPackets * kLanes;
  constexpr bool kSeveralPanels = kPackets > kPanelPackets;
  constexpr int kNarrower = kSeveralPanels ? kPanelPackets : kPackets - 1;
  constexpr int kLeastColumns = kSeveralPanels ? kWidth : kNarrower * kLanes + 1;
  if constexpr (kHasPairedTile && kPackets == 2) {
    if (strip.depth >= kLeastPairedDepth) {
      const int halves = (strip.columns - column + kPairs - 1) / kPairs;
      if (halves == 1) return multiply_paired_tile<kRows, 1>(strip, column);
      if (halves == 2) return multiply_paired_tile<kRows, 2>(strip, column);
      if (halves == 3) return multiply_paired_tile<kRows, 3>(strip, column);
    }
  }
  for (; strip.columns - column >= kLeastColumns; column += kWidth) {
    multiply_tile<kRows, kPackets>(strip, column);
  }
  if constexpr (kNarrower > 0) {
    if (column < strip.columns) multiply_columns<kRows, kNarrower>(strip, column);
  }
}

// It takes eight independent sums to hide a multiply-add's latency. A tile of one or two rows gets
// them by taking several panels at once.
template <int kRows>
constexpr int kWidestTile = kRows == 1 ? 8 : (kRows == 2 ? 4 : kPanelPackets);

// Writes the dot products of every row with kColumns columns to `spilled`.
template <int kColumns>
void multiply_dots(const Strip& strip, int column, float* spilled) {
  Sums<kTileRows, kColumns> sums;
  sums.clear();
  const float* weights = strip.weights + column * strip.panel_stride;
  for (int segment = 0; segment < strip.segments; ++segment, weights += strip.depth) {
    const float* rows[kTileRows];
    KILN_UNROLL
    for (int r = 0; r < kTileRows; ++r) {
      rows[r] = strip.rows[segment * kTileRows + row_or_first(strip, r)] + strip.shift;
    }
    each_packet(strip.depth, [&](int64_t k, auto lanes) KILN_INLINE_LAMBDA {
      sums.each([&](Packet& sum, int r, int c) KILN_INLINE_LAMBDA {
        sum = mul_add(lanes.read(rows[r] + k),
                      lanes.read(weights + c / kLanes * strip.panel_stride + k), sum);
      });
    });
  }
  sums.each([&](Packet& sum, int r, int c) KILN_INLINE_LAMBDA {
    spilled[r * kPanelWidth + column + c / kLanes] = sum_lanes(sum);
  });
}

void multiply_narrow(const Strip& strip) {
  static_assert(kMaxNarrowColumns <= kLanes);
  float spilled[kTileRows * kPanelWidth];
  for (int r = 0; r < kTileRows; ++r) store(spilled + r * kPanelWidth, broadcast(0));
  int column = 0;
  for (; column + 2 <= strip.columns; column += 2) multiply_dots<2>(strip, column, spilled);
  if (column < strip.columns) multiply_dots<1>(strip, column, spilled);
  store_ragged(spilled, strip, 0);
}

template <int kRows, int kPackets, typename Lanes>
KILN_INLINE void multiply_lanes_tile(const Strip& strip, int64_t column, Lanes lanes) {
  Sums<kRows, kPackets> sums;
  sums.clear();
  const float* weights = strip.weights + column;
  const float* const* rows = strip.rows;
  const int64_t offset = strip.shift + column;
  for (int segment = 0; segment < strip.segments; ++segment, rows += kTileRows) {
    sums.each([&](Packet& sum, int r, int c) KILN_INLINE_LAMBDA {
      sum = mul_add(lanes.read(rows[r] + offset + c),
                    lanes.read(weights + segment * strip.panel_stride + c), sum);
    });
  }
  store_sums(sums, strip, strip.out_rows, column, lanes);
}

template <int kRows>
void multiply_lanes_rows(const Strip& strip) {
  constexpr int kPackets = 2;
  int column = 0;
  for (; column + kPackets * kLanes <= strip.columns; column += kPackets * kLanes) {
    multiply_lanes_tile<kRows, kPackets>(strip, column, AllLanes{});
  }
  for (; column < strip.columns; column += kLanes) {
    const int left = strip.columns - column;
    multiply_lanes_tile<kRows, 1>(strip, column, PartialLanes{left < kLanes ? left : kLanes});
  }
}

template <int kRows = kTileRows>
void multiply(const Strip& strip) {
  if constexpr (kRows > 1) {
    if (strip.row_count < kRows) return multiply<kRows - 1>(strip);
  }
  multiply_columns<kRows, kWidestTile<kRows>>(strip, 0);
}

template <int kRows = kTileRows>
void multiply_lanes(const Strip& strip) {
  if constexpr (kRows > 1) {
    if (strip.row_count < kRows) return multiply_lanes<kRows - 1>(strip);
  }
  multiply_lanes_rows<kRows>(strip);
}

void sum_parts(const float* parts, int64_t stride, int count, int64_t columns,
               const Epilogue& epilogue, float* out, int64_t origin) {
  each_packet(columns, [&](int64_t column, auto lanes) KILN_INLINE_LAMBDA {
    Sums<1, 1> sum = {{{lanes.read(out + origin + column)}}};
    for (int part = 0; part < count; ++part) {
      sum.add_rows(parts + part * stride + column, &origin, lanes);
    }
    sum.finish(epilogue, column, column, &origin, lanes);
    sum.write(out + column, &origin, lanes);
  });
}

}  // namespace

constinit const TileKernels kTileKernels = {kPanelWidth,     kLanes,           multiply<>,
                                            multiply_narrow, multiply_lanes<>, sum_parts};

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
