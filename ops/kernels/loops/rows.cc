#include "ops/kernels/loops/rows.h"

#include "ops/kernels/loops/lanes.h"

namespace kiln::kernels::KILN_ISA_NAMESPACE {
namespace {

constexpr int64_t kMostRows = 8;
constexpr int64_t kBandFloats = 2048;  // They stay in the first cache from stage to stage.

// Calls `body(first, count)` for each band of up to `most` rows.
template <class Body>
KILN_INLINE void each_band(int64_t rows, int64_t columns, int64_t most, const Body& body) {
  const int64_t fit = columns < kBandFloats ? kBandFloats / columns : 1;
  const int64_t band = fit < most ? fit : most;
  for (int64_t row = 0; row < rows; row += band) {
    body(row * columns, rows - row < band ? rows - row : band);
  }
}

// Folds `term(lanes, i)` over [begin, end) with `combine`, into the lanes of one packet.
template <class Term, class Combine>
KILN_INLINE Packet fold(int64_t begin, int64_t end, float neutral, const Term& term,
                        const Combine& combine) {
  constexpr int kSideBySide = 4;
  auto wide = WholeLanes<kSideBySide>::all(neutral);
  int64_t i = begin;
  for (; i + kSideBySide * kLanes <= end; i += kSideBySide * kLanes) {
    wide = each(combine, wide, term(WholeLanes<kSideBySide>{}, i));
  }
  Packet all = combine(combine(wide.at[0], wide.at[1]), combine(wide.at[2], wide.at[3]));
  for (; i + kLanes <= end; i += kLanes) all = combine(all, term(WholeLanes<1>{}, i).at[0]);
  if (const FirstLanes rest{static_cast<int>(end - i)}; rest.count > 0) {
    all = combine(all, rest.padded(term(rest, i), neutral));
  }
  return all;
}

// A long row is summed in pieces, which limits the rounding error.
template <class Term>
KILN_INLINE float sum_of(int64_t count, const Term& term) {
  double sum = 0;
  for (int64_t i = 0; i < count; i += kBandFloats) {
    const int64_t end = i + kBandFloats < count ? i + kBandFloats : count;
    sum += sum_lanes(fold(i, end, 0, term, [](Packet a, Packet b) { return add(a, b); }));
  }
  return static_cast<float>(sum);
}

KILN_INLINE auto elements_of(const float* row) {
  return [row](auto lanes, int64_t i) KILN_INLINE_BODY { return lanes.load(row + i); };
}

void exponentiate(float* values, int64_t count) {
  for_each_lanes<float>(count, [=](auto lanes, int64_t i) KILN_INLINE_BODY {
    lanes.store(values + i, exp_of(lanes.load(values + i)));
  });
}

// Rows that fill no vector. The compiler makes vectors that run across the rows.
template <int kColumns>
void narrow_softmax(const float* logits, int64_t rows, float* result) {
  each_band(rows, kColumns, kBandFloats, [&](int64_t first, int64_t count) KILN_INLINE_BODY {
    float band[kBandFloats];
    for (int64_t at = 0; at < count * kColumns; at += kColumns) {
      const float* row = logits + first + at;
      float largest = row[0];
      for (int c = 1; c < kColumns; ++c) largest = keep_larger(largest, row[c]);
      for (int c = 0; c < kColumns; ++c) band[at + c] = row[c] - largest;
    }
    exponentiate(band, count * kColumns);
    for (int64_t at = 0; at < count * kColumns; at += kColumns) {
      float sum = band[at];
      for (int c = 1; c < kColumns; ++c) sum += band[at + c];
      for (int c = 0; c < kColumns; ++c) result[first + at + c] = band[at + c] / sum;
    }
  });
}

void softmax(const float* logits, int64_t rows, int64_t columns, float* result) {
  if (columns == 2) return narrow_softmax<2>(logits, rows, result);
  if (columns == 3) return narrow_softmax<3>(logits, rows, result);
  if (columns == 4) return narrow_softmax<4>(logits, rows, result);
  each_band(rows, columns, kBandFloats, [&](int64_t first, int64_t count) KILN_INLINE_BODY {
    const int64_t end = first + count * columns;
    for (int64_t at = first; at < end; at += columns) {
      const float largest = max_lanes(fold(0, columns, -kInfinity, elements_of(logits + at),
                                           [](Packet a, Packet b) { return max(a, b); }));
      for_each_lanes<float>(columns, [=](auto lanes, int64_t i) KILN_INLINE_BODY {
        lanes.store(result + at + i, lanes.load(logits + at + i) - lanes.all(largest));
      });
    }
    exponentiate(result + first, end - first);
    for (float* row = result + first; row < result + end; row += columns) {
      const float scale = 1 / sum_of(columns, elements_of(row));
      for_each_lanes<float>(columns, [=](auto lanes, int64_t i) KILN_INLINE_BODY {
        lanes.store(row + i, lanes.load(row + i) * lanes.all(scale));
      });
    }
  });
}

void softmax_gradient(const float* softmax, const float* gradient, int64_t rows, int64_t columns,
                      float* result) {
  for (int64_t at = 0; at < rows * columns; at += columns) {
    const float dot = sum_of(columns, [=](auto lanes, int64_t i) KILN_INLINE_BODY {
      return lanes.load(softmax + at + i) * lanes.load(gradient + at + i);
    });
    for_each_lanes<float>(columns, [=](auto lanes, int64_t i) KILN_INLINE_BODY {
      lanes.store(result + at + i,
                  (lanes.load(gradient + at + i) - lanes.all(dot)) * lanes.load(softmax + at + i));
    });
  }
}

// Of each row of a band.
struct Moments {
  float mean[kMostRows];
  float inverse_deviation[kMostRows];
};

Moments moments_of(const LayerNorm& norm, const float* x, int64_t rows) {
  const int64_t columns = norm.columns;
  const auto count = static_cast<float>(columns);
  Moments moments{};
  for (int64_t r = 0; r < rows && norm.centers; ++r) {
    moments.mean[r] = sum_of(columns, elements_of(x + r * columns)) / count;
  }
  for (int64_t r = 0; r < rows; ++r) {
    const float squares = sum_of(columns, [&](auto lanes, int64_t i) KILN_INLINE_BODY {
      const auto centered = lanes.load(x + r * columns + i) - lanes.all(moments.mean[r]);
      return centered * centered;
    });
    moments.inverse_deviation[r] = 1 / __builtin_sqrtf(squares / count + norm.epsilon);
  }
  return moments;
}

KILN_INLINE auto normalized(const float* row, const Moments& moments, int64_t r) {
  return
      [row, mean = moments.mean[r], factor = moments.inverse_deviation[r]](auto lanes, int64_t i)
          KILN_INLINE_BODY { return (lanes.load(row + i) - lanes.all(mean)) * lanes.all(factor); };
}

void layer_norm(const LayerNorm& norm, const float* x, int64_t rows, float* result) {
  const float* const scale = norm.scale;
  const float* const offset = norm.offset;
  const int64_t columns = norm.columns;
  each_band(rows, columns, kMostRows, [&](int64_t at, int64_t count) KILN_INLINE_BODY {
    const Moments moments = moments_of(norm, x + at, count);
    for (int64_t r = 0; r < count; ++r, at += columns) {
      const auto unit = normalized(x + at, moments, r);
      for_each_lanes<float>(columns, [=](auto lanes, int64_t i) KILN_INLINE_BODY {
        auto value = unit(lanes, i);
        if (scale != nullptr) value = value * lanes.load(scale + i);
        if (offset != nullptr) value = value + lanes.load(offset + i);
        lanes.store(result + at + i, value);
      });
    }
  });
}

// With u the normalized row and h the gradient of u, that of x is
// (h - mean(h) - u * mean(h * u)) / deviation.
void layer_norm_gradient(const LayerNorm& norm, const float* x, const float* gradient, int64_t rows,
                         float* result, float* scale_sums) {
  const float* const scale = norm.scale;
  const int64_t columns = norm.columns;
  const float share = 1 / static_cast<float>(columns);
  each_band(rows, columns, kMostRows, [&](int64_t at, int64_t count) KILN_INLINE_BODY {
    const Moments moments = moments_of(norm, x + at, count);
    for (int64_t r = 0; r < count; ++r, at += columns) {
      const auto u = normalized(x + at, moments, r);
      const auto h = [=](auto lanes, int64_t i) KILN_INLINE_BODY {
        const auto value = lanes.load(gradient + at + i);
        return scale != nullptr ? value * lanes.load(scale + i) : value;
      };
      const float shift = norm.centers ? share * sum_of(columns, h) : 0;
      const float stretch = share * sum_of(columns, [=](auto lanes, int64_t i) KILN_INLINE_BODY {
                              return h(lanes, i) * u(lanes, i);
                            });
      const float factor = moments.inverse_deviation[r];
      for_each_lanes<float, 2>(columns, [=](auto lanes, int64_t i) KILN_INLINE_BODY {
        const auto unit = u(lanes, i);
        const auto rest = h(lanes, i) - lanes.all(shift) - unit * lanes.all(stretch);
        if (scale_sums != nullptr) {
          lanes.store(scale_sums + i, product_plus(lanes.load(gradient + at + i), unit,
                                                   lanes.load(scale_sums + i)));
        }
        lanes.store(result + at + i, rest * lanes.all(factor));
      });
    }
  });
}

}  // namespace

constinit const RowKernels kRowKernels = {softmax, softmax_gradient, layer_norm,
                                          layer_norm_gradient};

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
