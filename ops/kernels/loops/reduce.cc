#include "ops/kernels/loops/reduce.h"

#include "ops/kernels/loops/packet_math.h"

namespace kiln::kernels::KILN_ISA_NAMESPACE {
namespace {

// Independent totals, to hide the latency of the arithmetic.
constexpr int kTotals = 4;

KILN_INLINE Packet lane_numbers() {
  alignas(64) static constexpr float kNumbers[] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                   8, 9, 10, 11, 12, 13, 14, 15};
  static_assert(kLanes <= 16);
  return load(kNumbers);
}

// The first `count` floats, and `filler` in the other lanes.
KILN_INLINE Packet load_padded(const float* from, int count, float filler) {
  return select(less(lane_numbers(), broadcast(static_cast<float>(count))), load_first(from, count),
                broadcast(filler));
}

KILN_INLINE bool has_nan(Packet x) { return sum_lanes(bit_and(is_nan(x), ones())) != 0; }

// `take` adds elements to totals, `merge` joins two sets of totals, and `finish` joins the lanes.
struct Sum {
  static constexpr float kIdentity = 0;
  static KILN_INLINE Packet take(Packet total, Packet x) { return add(total, x); }
  static KILN_INLINE Packet merge(Packet a, Packet b) { return add(a, b); }
  static KILN_INLINE float finish(Packet total) { return sum_lanes(total); }
};

struct SumOfSquares : Sum {
  static KILN_INLINE Packet take(Packet total, Packet x) { return mul_add(x, x, total); }
};

struct Product {
  static constexpr float kIdentity = 1;
  static KILN_INLINE Packet take(Packet total, Packet x) { return mul(total, x); }
  static KILN_INLINE Packet merge(Packet a, Packet b) { return mul(a, b); }
  static KILN_INLINE float finish(Packet total) { return multiply_lanes(total); }
};

template <bool kLargest>
struct Extreme {
  static constexpr float kIdentity = kLargest ? -kInfinity : kInfinity;
  static KILN_INLINE Packet take(Packet total, Packet x) {
    return kLargest ? maximum(total, x) : minimum(total, x);
  }
  static KILN_INLINE Packet merge(Packet a, Packet b) { return take(a, b); }
  static KILN_INLINE float finish(Packet total) {
    if (has_nan(total)) return __builtin_nanf("");
    return kLargest ? max_lanes(total) : min_lanes(total);
  }
};

template <class Op>
KILN_INLINE float reduce_row(const float* in, int64_t count) {
  Packet total = broadcast(Op::kIdentity);
  if (count >= kTotals * kLanes) {
    Packet totals[kTotals] = {total, total, total, total};
    for (; count >= kTotals * kLanes; count -= kTotals * kLanes, in += kTotals * kLanes) {
      for (int i = 0; i < kTotals; ++i) totals[i] = Op::take(totals[i], load(in + (i * kLanes)));
    }
    total = Op::merge(Op::merge(totals[0], totals[1]), Op::merge(totals[2], totals[3]));
  }
  for (; count >= kLanes; count -= kLanes, in += kLanes) total = Op::take(total, load(in));
  if (count > 0) total = Op::take(total, load_padded(in, static_cast<int>(count), Op::kIdentity));
  return Op::finish(total);
}

template <class Op>
void each_row(void* out, const void* in, int64_t rows, int64_t columns, int64_t stride) {
  for (int64_t row = 0; row < rows; ++row) {
    static_cast<float*>(out)[row] =
        reduce_row<Op>(static_cast<const float*>(in) + (row * stride), columns);
  }
}

// Reduces strips of kPackets packets while they fit, and returns the columns that are done.
template <class Op, int kPackets>
KILN_INLINE int64_t reduce_strips(float* out, const float* in, int64_t rows, int64_t column,
                                  int64_t columns, int64_t stride) {
  for (; column + (kPackets * kLanes) <= columns; column += kPackets * kLanes) {
    Packet totals[kPackets];
    for (Packet& total : totals) total = broadcast(Op::kIdentity);
    for (int64_t row = 0; row < rows; ++row) {
      const float* from = in + (row * stride) + column;
      for (int i = 0; i < kPackets; ++i) totals[i] = Op::take(totals[i], load(from + (i * kLanes)));
    }
    for (int i = 0; i < kPackets; ++i) store(out + column + (i * kLanes), totals[i]);
  }
  return column;
}

template <class Op>
void each_column(void* out, const void* in, int64_t rows, int64_t columns, int64_t stride) {
  auto* to = static_cast<float*>(out);
  const auto* from = static_cast<const float*>(in);
  int64_t done = reduce_strips<Op, 2 * kTotals>(to, from, rows, 0, columns, stride);
  done = reduce_strips<Op, kTotals>(to, from, rows, done, columns, stride);
  done = reduce_strips<Op, 1>(to, from, rows, done, columns, stride);
  const int rest = static_cast<int>(columns - done);
  if (rest == 0) return;
  Packet total = broadcast(Op::kIdentity);
  for (int64_t row = 0; row < rows; ++row) {
    total = Op::take(total, load_first(from + (row * stride) + done, rest));
  }
  store_first(to + done, total, rest);
}

template <class Op>
constexpr ReduceLoops kLoops = {each_row<Op>, each_column<Op>};

// The best element of each lane so far, and its index. The indices are floats, which are exact up
// to 2^24.
template <bool kLargest>
struct Leaders {
  static constexpr float kWorst = Extreme<kLargest>::kIdentity;
  static constexpr int64_t kMaxCount = int64_t{1} << 24;

  Packet values = broadcast(kWorst);
  Packet indices = zeros();

  KILN_INLINE void offer(Packet candidates, Packet at) {
    const Packet better = kLargest ? less(values, candidates) : less(candidates, values);
    values = select(better, candidates, values);
    indices = select(better, at, indices);
  }
  KILN_INLINE int64_t winner() const {
    const Packet best = broadcast(kLargest ? max_lanes(values) : min_lanes(values));
    return static_cast<int64_t>(
        min_lanes(select(equal(values, best), indices, broadcast(kInfinity))));
  }
};

template <bool kLargest>
KILN_INLINE int64_t find_extreme(const float* in, int64_t count) {
  Leaders<kLargest> leaders;
  Packet at = lane_numbers();
  for (; count >= kLanes; count -= kLanes, in += kLanes) {
    leaders.offer(load(in), at);
    at = add(at, broadcast(kLanes));
  }
  if (count > 0) leaders.offer(load_padded(in, static_cast<int>(count), leaders.kWorst), at);
  return leaders.winner();
}

template <bool kLargest>
void arg_extreme(int64_t* out, const float* in, int64_t rows, int64_t columns) {
  constexpr int64_t kPiece = Leaders<kLargest>::kMaxCount;
  for (int64_t row = 0; row < rows; ++row, in += columns) {
    if (columns <= kPiece) {
      out[row] = find_extreme<kLargest>(in, columns);
      continue;
    }
    float best = Leaders<kLargest>::kWorst;
    out[row] = 0;
    for (int64_t begin = 0; begin < columns; begin += kPiece) {
      const int64_t size = columns - begin < kPiece ? columns - begin : kPiece;
      const int64_t index = begin + find_extreme<kLargest>(in + begin, size);
      if (kLargest ? in[index] > best : in[index] < best) {
        best = in[index];
        out[row] = index;
      }
    }
  }
}

}  // namespace

constinit const ReduceKernels kReduceKernels = {
    .sum = kLoops<Sum>,
    .product = kLoops<Product>,
    .max = kLoops<Extreme<true>>,
    .min = kLoops<Extreme<false>>,
    .sum_of_squares = kLoops<SumOfSquares>,
    .argmax = arg_extreme<true>,
    .argmin = arg_extreme<false>,
};

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
