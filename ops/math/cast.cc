// Cast: converts among the numbers and bool.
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

template <class To>
struct Convert {
  template <class From>
  To operator()(From x) const {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                  !std::is_same_v<To, bool>) {
      // C++ leaves a float that does not fit undefined. This is what x86 makes of it.
      using Wide = std::conditional_t<sizeof(To) == 8, std::int64_t, std::int32_t>;
      constexpr Wide kLowest = std::numeric_limits<Wide>::lowest();
      const bool fits = x >= static_cast<From>(kLowest) && x < -static_cast<From>(kLowest);
      return static_cast<To>(fits ? static_cast<Wide>(x) : kLowest);
    } else {
      return static_cast<To>(x);
    }
  }
};

// Drops the bits that a float has no room for, where a plain cast rounds.
struct Truncate {
  float operator()(double x) const {
    constexpr int kExtraBits =
        std::numeric_limits<double>::digits - std::numeric_limits<float>::digits;
    const std::uint64_t kept = std::bit_cast<std::uint64_t>(x) >> kExtraBits << kExtraBits;
    return static_cast<float>(std::isnan(x) ? x : std::bit_cast<double>(kept));
  }
};

kernels::Loop cast_loop(DType from, const Attrs& attrs) {
  const DType to = attrs.get_dtype("DstT");
  if (to == DType::kFloat32) {
    // As in TensorFlow, the attribute matters only from one floating type to a narrower one.
    if (from == DType::kFloat64 && attrs.get_bool("Truncate")) {
      return portable_loop<Truncate, double>;
    }
    const auto& fast = kernels::table<kernels::ElementwiseKernels>();
    if (from == DType::kBool || from == DType::kUInt8) return fast.from_uint8;
    if (from == DType::kInt32) return fast.from_int32;
  }
  return dispatch<kNumbersAndBool>(from, [to]<class From>() {
    return dispatch<kNumbersAndBool>(
        to, []<class To>() -> kernels::Loop { return portable_loop<Convert<To>, From>; });
  });
}

void infer_cast(InferContext& context) {
  const DType to = context.attrs().get_dtype("DstT");
  require_dtype(to, kNumbersAndBool);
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
  if (kFloats.contains(from) && kFloats.contains(context.output().dtype())) {
    context.set(0, ops::cast(context.grad(), from));
  }
}

void simplify_cast(Rewriter& rewriter, Instr& instr) {
  if (instr.inputs[0]->dtype() == instr.outputs[0]->dtype()) {
    replace_result(rewriter, instr, instr.inputs[0]);
  }
}

}  // namespace

void register_cast_op(OpRegistry& registry) {
  OpDef cast = define_elementwise({.name = "Cast",
                                   .loops = {.dtypes = kNumbersAndBool, .arity = 1},
                                   .cycles = 1,
                                   .simplify = simplify_cast,
                                   .choose_loop = cast_loop});
  cast.inputs = {input("SrcT", kNumbersAndBool)};
  cast.attrs = {"DstT", "Truncate"};
  cast.defaults = {{"Truncate", false}};
  cast.infer = infer_cast;
  cast.gradient = differentiate_cast;
  registry.add(std::move(cast));
}

namespace ops {

Output cast(const Operand& x, DType dtype, const OpOptions& options, Location where) {
  return add_tensor("Cast", {x}, {{"DstT", dtype}}, options.name, where);
}

}  // namespace ops
}  // namespace kiln
