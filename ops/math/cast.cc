// Cast: converts among the numbers and bool. The planner also widens narrow dtypes with it.
#include <Eigen/Core>
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "kiln/ops/math.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/builder.h"
#include "ops/kernels/isa.h"
#include "ops/math/elementwise.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

constexpr DTypeSet kCastable = kAllNumbers | kBools | kComplexes;
// The planner's own attribute; see Traits::gives_limits.
constexpr const char* kSaturate = "_saturate";

template <NarrowFloat T>
using EigenFloat = std::conditional_t<std::same_as<T, Float16>, Eigen::half, Eigen::bfloat16>;

// C++ leaves a float that does not fit undefined. This is what x86 makes of it.
template <class To, class From>
To float_to_integer(From x) {
  constexpr auto kTwoToThe63 = static_cast<From>(std::uint64_t{1} << 63U);
  if (std::same_as<To, std::uint64_t> && x >= kTwoToThe63 && x < 2 * kTwoToThe63) {
    return static_cast<To>(static_cast<std::uint64_t>(x));
  }
  using Wide =
      std::conditional_t<(std::numeric_limits<To>::digits > 31), std::int64_t, std::int32_t>;
  constexpr Wide kLowest = std::numeric_limits<Wide>::lowest();
  const bool fits = x >= static_cast<From>(kLowest) && x < -static_cast<From>(kLowest);
  return static_cast<To>(fits ? static_cast<Wide>(x) : kLowest);
}

template <class To>
struct Convert {
  template <class From>
  To operator()(From x) const {
    if constexpr (NarrowFloat<From>) {
      return (*this)(static_cast<float>(Eigen::numext::bit_cast<EigenFloat<From>>(x.bits)));
    } else if constexpr (ComplexNumber<From> && ComplexNumber<To>) {
      return To(x);
    } else if constexpr (ComplexNumber<From>) {
      return (*this)(x.real());
    } else if constexpr (ComplexNumber<To>) {
      return To(static_cast<typename To::value_type>(x));
    } else if constexpr (NarrowFloat<To>) {
      const EigenFloat<To> rounded(static_cast<float>(x));
      return std::bit_cast<To>(Eigen::numext::bit_cast<std::uint16_t>(rounded));
    } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                         !std::is_same_v<To, bool>) {
      return float_to_integer<To>(x);
    } else {
      return static_cast<To>(+x);
    }
  }
};

// Drops the bits that `To` has no room for, where a plain cast rounds.
template <class To>
struct Truncate {
  template <class From>
  To operator()(From x) const {
    using Bits = std::conditional_t<sizeof(From) == 8, std::uint64_t, std::uint32_t>;
    constexpr int kDigits = std::same_as<To, float> ? 24 : std::same_as<To, Float16> ? 11 : 8;
    constexpr int kExtraBits = std::numeric_limits<From>::digits - kDigits;
    const Bits kept = std::bit_cast<Bits>(x) >> kExtraBits << kExtraBits;
    return Convert<To>()(std::isnan(x) ? x : std::bit_cast<From>(kept));
  }
};

// Brings a finite number into the range of `To`.
template <class To>
struct Saturate {
  template <class From>
  To operator()(From x) const {
    if constexpr (NarrowFloat<To>) {
      const auto highest = static_cast<float>(Eigen::NumTraits<EigenFloat<To>>::highest());
      return Convert<To>()(std::isfinite(x) ? std::clamp(x, -highest, highest) : x);
    } else {
      return static_cast<To>(
          std::clamp<From>(x, std::numeric_limits<To>::min(), std::numeric_limits<To>::max()));
    }
  }
};

// As in TensorFlow, the attribute matters only from one floating type to a narrower one.
kernels::Loop truncating_loop(DType from, DType to) {
  if (from == DType::kFloat64 && to == DType::kFloat32) {
    return portable_loop<Truncate<float>, double>;
  }
  if (!kFloats.contains(from) || !kNarrowFloats.contains(to)) return nullptr;
  return dispatch<kFloats>(from, [to]<class From>() {
    return dispatch<kNarrowFloats>(
        to, []<class To>() -> kernels::Loop { return portable_loop<Truncate<To>, From>; });
  });
}

kernels::Loop saturating_loop(DType to) {
  constexpr DTypeSet kNarrow = {kAllNumbers.bits & ~kNumbers.bits};
  return dispatch<kNarrow>(to, []<class To>() -> kernels::Loop {
    return portable_loop<Saturate<To>, ElementType<widened(kDTypeOf<To>)>>;
  });
}

kernels::Loop cast_loop(DType from, const Attrs& attrs) {
  const DType to = attrs.get_dtype("DstT");
  if (attrs.has(kSaturate) && from == widened(to) && from != to) return saturating_loop(to);
  if (attrs.get_bool("Truncate")) {
    if (const kernels::Loop loop = truncating_loop(from, to)) return loop;
  }
  if (to == DType::kFloat32) {
    const auto& fast = kernels::table<kernels::ElementwiseKernels>();
    if (from == DType::kBool || from == DType::kUInt8) return fast.from_uint8;
    if (from == DType::kInt32) return fast.from_int32;
  }
  // These give the same bits as their unsigned twins, so they share those loops.
  const DType target = to == DType::kInt8    ? DType::kUInt8
                       : to == DType::kInt16 ? DType::kUInt16
                                             : to;
  return dispatch<kCastable>(from, [target]<class From>() {
    return dispatch<kCastable.without(DType::kInt8).without(DType::kInt16)>(
        target, []<class To>() -> kernels::Loop { return portable_loop<Convert<To>, From>; });
  });
}

Attrs conversion_attrs(DType to, bool saturates) {
  Attrs attrs = {{"DstT", to}, {"Truncate", false}};
  if (saturates) attrs.set(kSaturate, true);
  return attrs;
}

void infer_cast(InferContext& context) {
  const DType to = context.attrs().get_dtype("DstT");
  if (to != context.dtype(0)) {
    require_dtype(context.dtype(0), kCastable);
    require_dtype(to, kCastable);
  }
  // Shapes often pass through a cast, so the elements that are known stay known.
  auto elements = kIndices.contains(context.dtype(0)) && kIndices.contains(to) &&
                          context.input(0).partial_ints != nullptr
                      ? context.partial_ints(0)
                      : std::nullopt;
  if (!elements) return context.add_output(to, context.shape(0));
  for (auto& element : *elements) {
    if (element && to == DType::kInt32) element = static_cast<std::int32_t>(*element);
  }
  context.add_ints_output(to, context.shape(0), *elements);
}

void differentiate_cast(GradientContext& context) {
  const DType from = context.input(0).dtype();
  const auto has_gradient = [](DType dtype) { return is_floating(dtype) || is_complex(dtype); };
  if (has_gradient(from) && has_gradient(context.output().dtype())) {
    context.set(0, ops::cast(context.grad(), from));
  }
}

void simplify_cast(Rewriter& rewriter, Instr& instr) {
  rewriter.follows_sizes();
  if (instr.inputs[0]->dtype() == instr.outputs[0]->dtype()) {
    replace_result(rewriter, instr, instr.inputs[0]);
  }
}

}  // namespace

void register_cast_op(OpRegistry& registry) {
  OpDef cast = define_elementwise({.name = "Cast",
                                   .loops = {.dtypes = kCastable, .arity = 1},
                                   .cycles = 1,
                                   .simplify = simplify_cast,
                                   .choose_loop = cast_loop});
  cast.inputs = {input("SrcT", kStorable)};
  cast.attrs = {"DstT", "Truncate"};
  cast.defaults = {{"Truncate", false}};
  cast.infer = infer_cast;
  cast.gradient = differentiate_cast;
  // Strings and quantized integers can only be cast to themselves.
  cast.rewrites.expand = simplify_cast;
  cast.rewrites.expand_for = kStrings | kQuantized;
  registry.set_conversion({.op = &registry.add(std::move(cast)), .attrs = conversion_attrs});
}

namespace ops {

Output cast(const Operand& x, DType dtype, const OpOptions& options, Location where) {
  return add_tensor("Cast", {x}, {{"DstT", dtype}}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
