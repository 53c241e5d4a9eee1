#include "ops/kernels/loops/elementwise.h"

#include "ops/kernels/loops/double_math.h"
#include "ops/kernels/loops/map.h"
#include "ops/kernels/loops/packet_activations.h"
#include "ops/kernels/loops/packet_angles.h"
#include "ops/kernels/loops/packet_math.h"

namespace kiln::kernels::KILN_ISA_NAMESPACE {
namespace {

template <class From>
void to_float(void* out, const void* a, const void* /*b*/, const void* /*c*/, int64_t count,
              unsigned repeated) {
  auto* to = static_cast<float*>(out);
  const auto* from = static_cast<const From*>(a);
  if (repeated != 0) {
    const auto value = static_cast<float>(*from);
    for (int64_t i = 0; i < count; ++i) to[i] = value;
    return;
  }
  // Through memcpy, since `out` may be the same memory under another type.
  for (int64_t i = 0; i < count; ++i) {
    const auto value = static_cast<float>(from[i]);
    std::memcpy(to + i, &value, sizeof value);
  }
}

// A mask has four bytes an element and a bool has one. They are converted through a buffer of this
// many floats.
constexpr int64_t kChunk = 512;

KILN_INLINE const float* from_index(const void* operand, unsigned repeated, int64_t index) {
  return static_cast<const float*>(operand) + (repeated != 0 ? 0 : index);
}

void compare_with(Loop make_masks, uint8_t* out, const void* a, const void* b, int64_t count,
                  unsigned repeated) {
  alignas(64) float masks[kChunk];
  for (int64_t done = 0; done < count; done += kChunk) {
    const int64_t size = count - done < kChunk ? count - done : kChunk;
    const float* second = b != nullptr ? from_index(b, repeated & 2U, done) : nullptr;
    make_masks(masks, from_index(a, repeated & 1U, done), second, nullptr, size, repeated);
    for (int64_t i = 0; i < size; ++i) out[done + i] = masks[i] != 0 ? 1 : 0;
  }
}

template <class F>
constexpr Loop comparison(F /*function*/) {
  return [](void* out, const void* a, const void* b, const void* /*c*/, int64_t count,
            unsigned repeated) {
    compare_with(cheap(F{}), static_cast<uint8_t*>(out), a, b, count, repeated);
  };
}

// The same for a test of one operand.
template <class F>
constexpr Loop classification(F /*function*/) {
  return [](void* out, const void* a, const void* /*b*/, const void* /*c*/, int64_t count,
            unsigned repeated) {
    compare_with(costly(F{}), static_cast<uint8_t*>(out), a, nullptr, count, repeated);
  };
}

void select_loop(void* out, const void* a, const void* b, const void* c, int64_t count,
                 unsigned repeated) {
  constexpr Loop kChoose =
      cheap([](Packet flag, Packet x, Packet y) { return select(equal(flag, zeros()), y, x); });
  alignas(64) float flags[kChunk];
  const bool one_flag = (repeated & 1U) != 0;
  for (int64_t done = 0; done < count; done += kChunk) {
    const int64_t size = count - done < kChunk ? count - done : kChunk;
    to_float<uint8_t>(flags, static_cast<const uint8_t*>(a) + (one_flag ? 0 : done), nullptr,
                      nullptr, one_flag ? 1 : size, 0);
    kChoose(static_cast<float*>(out) + done, flags, from_index(b, repeated & 2U, done),
            from_index(c, repeated & 4U, done), size, repeated);
  }
}

// Products of doubles round once on the way back to float, so they are as good as pow().
template <int kExponent>
void whole_power(float* out, const float* base, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    double power = base[i];
    for (int k = 1; k < kExponent; ++k) power *= base[i];
    out[i] = static_cast<float>(power);
  }
}

void pow_loop(void* out, const void* a, const void* b, const void* /*c*/, int64_t count,
              unsigned repeated) {
  auto* to = static_cast<float*>(out);
  const float exponent = repeated == 2U ? *static_cast<const float*>(b) : 0.0F;
  if (exponent == 2.0F) return whole_power<2>(to, static_cast<const float*>(a), count);
  if (exponent == 3.0F) return whole_power<3>(to, static_cast<const float*>(a), count);
  if (exponent == 4.0F) return whole_power<4>(to, static_cast<const float*>(a), count);
  constexpr Loop kAnyPower = costly([](Packet x, Packet y) { return pow(x, y); });
  kAnyPower(out, a, b, nullptr, count, repeated);
}

KILN_INLINE Packet is_positive(Packet x) { return less(zeros(), x); }
KILN_INLINE Packet is_negative(Packet x) { return less(x, zeros()); }
KILN_INLINE Packet zero_if_zero(Packet flag, Packet x) { return and_not(x, equal(flag, zeros())); }
KILN_INLINE Packet first_if_zero(Packet x, Packet other) {
  return select(equal(x, zeros()), x, other);
}
// Eigen's rounding loses the sign of a zero.
KILN_INLINE Packet signed_floor(Packet x) { return with_sign_of(abs(floor(x)), x); }
KILN_INLINE Packet square(Packet x) { return mul(x, x); }
KILN_INLINE Packet times(double factor, Packet x) {
  return mul(broadcast(static_cast<float>(factor)), x);
}

}  // namespace

constinit const ElementwiseKernels kElementwiseKernels = {
    .abs = cheap([](Packet x) { return abs(x); }),
    .neg = cheap([](Packet x) { return negate(x); }),
    .sign = costly([](Packet x) {
      return bit_or(sub(one_where(is_positive(x)), one_where(is_negative(x))), is_nan(x));
    }),
    .square = cheap([](Packet x) { return square(x); }),
    .sqrt = costly([](Packet x) { return sqrt(x); }),
    .rsqrt = costly([](Packet x) { return div(ones(), sqrt(x)); }),
    .reciprocal = costly([](Packet x) { return div(ones(), x); }),
    .floor = costly([](Packet x) { return signed_floor(x); }),
    .ceil = costly([](Packet x) { return with_sign_of(abs(ceil(x)), x); }),
    .rint = costly([](Packet x) { return with_sign_of(abs(rint(x)), x); }),

    .exp = costly([](Packet x) { return exp(x); }),
    .expm1 = costly([](Packet x) { return expm1(x); }),
    .log = costly([](Packet x) { return log(x); }),
    .log1p = costly([](Packet x) { return log1p(x); }),
    .sin = costly([](Packet x) { return sin(x); }),
    .cos = costly([](Packet x) { return cos(x); }),
    .tanh = costly([](Packet x) { return tanh(x); }),
    .sigmoid = costly([](Packet x) { return sigmoid(x); }),
    .erf = costly([](Packet x) { return erf(x); }),
    .erfc = costly([](Packet x) { return erfc(x); }),

    .tan = costly([](Packet x) { return tan(x); }),
    .asin = costly([](Packet x) { return asin(x); }),
    .acos = costly([](Packet x) { return acos(x); }),
    .atan = costly([](Packet x) { return atan2(x, ones()); }),
    .atan2 = costly([](Packet y, Packet x) { return atan2(y, x); }),
    .sinh = costly([](Packet x) { return sinh(x); }),
    .cosh = costly([](Packet x) { return cosh(x); }),
    .asinh = costly([](Packet x) { return asinh(x); }),
    .acosh = costly([](Packet x) { return acosh(x); }),
    .atanh = costly([](Packet x) { return atanh(x); }),

    .add = cheap([](Packet x, Packet y) { return add(x, y); }),
    .sub = cheap([](Packet x, Packet y) { return sub(x, y); }),
    .mul = cheap([](Packet x, Packet y) { return mul(x, y); }),
    .div = costly([](Packet x, Packet y) { return div(x, y); }),
    .div_no_nan = costly([](Packet x, Packet y) { return zero_if_zero(y, div(x, y)); }),
    .mul_no_nan = costly([](Packet x, Packet y) { return zero_if_zero(y, mul(x, y)); }),
    .maximum = cheap([](Packet x, Packet y) { return maximum(x, y); }),
    .minimum = cheap([](Packet x, Packet y) { return minimum(x, y); }),
    .squared_difference = cheap([](Packet x, Packet y) { return square(sub(x, y)); }),
    .pow = pow_loop,

    .xlogy = costly([](Packet x, Packet y) { return first_if_zero(x, times_log(x, y)); }),
    .xlog1py = costly([](Packet x, Packet y) { return first_if_zero(x, times_log1p(x, y)); }),
    .xdivy = costly([](Packet x, Packet y) { return first_if_zero(x, div(x, y)); }),
    .floor_div = costly([](Packet x, Packet y) { return signed_floor(div(x, y)); }),
    .truncate_div = costly([](Packet x, Packet y) {
      const Packet quotient = div(x, y);
      return with_sign_of(floor(abs(quotient)), quotient);
    }),
    .floor_mod = costly([](Packet x, Packet y) {
      const Packet rest = fmod(x, y);
      return first_if_zero(rest,
                           select(bit_xor(is_negative(rest), is_negative(y)), add(rest, y), rest));
    }),
    .truncate_mod = costly([](Packet x, Packet y) { return fmod(x, y); }),

    .relu = cheap([](Packet x) { return max(x, zeros()); }),
    .relu6 = cheap([](Packet x) { return min(max(x, zeros()), broadcast(6.0F)); }),
    .leaky_relu =
        cheap([](Packet x, Packet alpha) { return select(is_positive(x), x, mul(x, alpha)); }),
    .elu = costly([](Packet x) { return select(is_negative(x), bounded_expm1(x), x); }),
    .selu = costly([](Packet x) {
      return select(is_negative(x), times(kSeluScaleAlpha, bounded_expm1(x)), times(kSeluScale, x));
    }),
    .softplus =
        costly([](Packet x) { return add(max(x, zeros()), log1p(bounded_exp(negate(abs(x))))); }),
    .softsign = costly([](Packet x) { return div(x, add(abs(x), ones())); }),

    .gelu = interleaved([](auto x) { return x * normal_below(x); }),
    .tanh_gelu = interleaved([](auto x) { return over_logistic(x, tanh_gelu_logit(x)); }),
    .swish = interleaved([](auto x, auto beta) { return over_logistic(x, x * beta); }),
    .hard_swish = cheap([](Packet x) { return hard_swish(x); }),
    .gelu_grad = interleaved([](auto g, auto x) { return g * gelu_slope(x); }),
    .tanh_gelu_grad = interleaved([](auto g, auto x) { return g * tanh_gelu_slope(x); }),
    .swish_grad =
        interleaved([](auto g, auto x, auto beta) { return g * gated_slope(x * beta, x * beta); }),

    .relu_grad = cheap([](Packet g, Packet x) { return mul(g, one_where(is_positive(x))); }),
    .relu6_grad = cheap([](Packet g, Packet x) {
      return mul(g, one_where(bit_and(is_positive(x), less(x, broadcast(6.0F)))));
    }),
    .leaky_relu_grad = costly(
        [](Packet g, Packet x, Packet alpha) { return select(is_positive(x), g, mul(g, alpha)); }),
    .elu_grad = costly(
        [](Packet g, Packet y) { return select(is_negative(y), mul(g, add(y, ones())), g); }),
    .selu_grad = costly([](Packet g, Packet y) {
      const Packet slope = add(y, broadcast(static_cast<float>(kSeluScaleAlpha)));
      return select(is_negative(y), mul(g, slope), times(kSeluScale, g));
    }),
    .softplus_grad = costly([](Packet g, Packet x) { return div(g, one_plus_exp(negate(x))); }),
    .softsign_grad = costly([](Packet g, Packet x) { return div(g, square(add(abs(x), ones()))); }),
    .sigmoid_grad = cheap([](Packet y, Packet g) { return mul(g, mul(y, sub(ones(), y))); }),
    .tanh_grad = cheap([](Packet y, Packet g) { return mul(g, sub(ones(), square(y))); }),
    .sqrt_grad = costly([](Packet y, Packet g) { return zero_if_zero(g, div(g, add(y, y))); }),
    .rsqrt_grad = costly(
        [](Packet y, Packet g) { return zero_if_zero(g, mul(times(-0.5, mul(g, y)), square(y))); }),
    .reciprocal_grad =
        costly([](Packet y, Packet g) { return zero_if_zero(g, negate(mul(g, square(y)))); }),

    .equal = comparison([](Packet x, Packet y) { return equal(x, y); }),
    .not_equal = comparison([](Packet x, Packet y) { return invert(equal(x, y)); }),
    .less = comparison([](Packet x, Packet y) { return less(x, y); }),
    .less_equal = comparison([](Packet x, Packet y) { return bit_or(less(x, y), equal(x, y)); }),
    .greater = comparison([](Packet x, Packet y) { return less(y, x); }),
    .greater_equal = comparison([](Packet x, Packet y) { return bit_or(less(y, x), equal(x, y)); }),
    .select = select_loop,
    .is_nan = classification([](Packet x) { return is_nan(x); }),
    .is_inf = classification([](Packet x) { return equal(abs(x), broadcast(kInfinity)); }),
    .is_finite = classification([](Packet x) { return less(abs(x), broadcast(kInfinity)); }),

    .from_uint8 = to_float<uint8_t>,
    .from_int32 = to_float<int32_t>,
};

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
