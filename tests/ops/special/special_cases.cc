// The special functions: across their ranges, and at their edges.
#include <limits>

#include "kiln/ops/special.h"
#include "ops/common/builder.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();
constexpr double kInf = std::numeric_limits<double>::infinity();

Input doubles(std::initializer_list<double> values) {
  return Tensor::of<double>({static_cast<std::int64_t>(values.size())}, values);
}

struct SpecialFunction {
  const char* name;
  Output (*build)(const Operand&, const ops::OpOptions&, Location);
  double low, high;            // Where it is tame enough for float32 and finite differences.
  double wide_low, wide_high;  // Takes in every branch of its algorithm.
};

constexpr SpecialFunction kSpecialFunctions[] = {
    {"lgamma", ops::lgamma, 0.2, 6, -20, 50},
    {"digamma", ops::digamma, 0.2, 6, -20, 50},
    {"erfinv", ops::erfinv, -0.9, 0.9, -1, 1},
    {"ndtri", ops::ndtri, 0.05, 0.95, 0, 1},
    {"bessel_i0", ops::bessel_i0, -3, 3, -20, 20},
    {"bessel_i0e", ops::bessel_i0e, -3, 3, -20, 20},
    {"bessel_i1", ops::bessel_i1, -3, 3, -20, 20},
    {"bessel_i1e", ops::bessel_i1e, -3, 3, -20, 20},
    {"bessel_j0", ops::bessel_j0, -3, 3, -20, 20},
    {"bessel_j1", ops::bessel_j1, -3, 3, -20, 20},
    {"bessel_k0", ops::bessel_k0, 0.3, 4, 0, 10},
    {"bessel_k0e", ops::bessel_k0e, 0.3, 4, 0, 10},
    {"bessel_k1", ops::bessel_k1, 0.3, 4, 0, 10},
    {"bessel_k1e", ops::bessel_k1e, 0.3, 4, 0, 10},
    {"bessel_y0", ops::bessel_y0, 0.3, 4, 0, 20},
    {"bessel_y1", ops::bessel_y1, 0.3, 4, 0, 20},
    {"dawsn", ops::dawsn, -3, 3, -10, 10},
    {"expint", ops::expint, 0.2, 4, 0, 70},
    {"fresnel_cos", ops::fresnel_cos, -3, 3, -6, 6},
    {"fresnel_sin", ops::fresnel_sin, -3, 3, -6, 6},
    {"spence", ops::spence, 0.2, 4, 0, 5},
};

Builder op_named(const char* type) {
  return [=](In x) { return add_tensor(type, x.all()); };
}

}  // namespace

KILN_OP_CASES(cases) {
  const Input edges = doubles({kNotANumber, kInf, -kInf, 0, 1, -1, 2, -2.5, 40000});
  for (const SpecialFunction& function : kSpecialFunctions) {
    const std::string name = function.name;
    const Builder build = [=](In x) { return function.build(x[0], {}, Location::here()); };
    cases.add(name, {f32({7}, function.low, function.high)}, build).second_order();
    cases.add(name + "_wide", {f64({40}, function.wide_low, function.wide_high).distinct()}, build)
        .skip_gradient();
    cases.add(name + "_edges", {edges}, build);
  }
}

KILN_OP_CASES(cases) {
  const Builder polygamma = [](In x) { return ops::polygamma(x[0], x[1]); };
  const Builder zeta = [](In x) { return ops::zeta(x[0], x[1]); };
  const Builder igamma = [](In x) { return ops::igamma(x[0], x[1]); };
  const Builder igammac = [](In x) { return ops::igammac(x[0], x[1]); };
  const Builder betainc = [](In x) { return ops::betainc(x[0], x[1], x[2]); };
  const Builder nextafter = [](In x) { return ops::nextafter(x[0], x[1]); };
  cases.add("polygamma", {floats({0, 1, 3}), f32({2, 1}, 0.5, 4)}, polygamma).second_order();
  cases.add("polygamma_edges",
            {doubles({0, 1, 1.5, -1, 2, 200, 1, 2}), doubles({0, 0, 1, 1, -1, 2, -1.5, -7.25})},
            polygamma);
  cases.add("zeta", {floats({1.5, 2, 5}), f32({2, 3}, 0.5, 4)}, zeta);
  cases.add("zeta_edges",
            {doubles({1, 0.5, 2, 3, 2.5, 2, 3, kInf, kNotANumber, 2, 2, 2, 1e30}),
             doubles({1, 1, -2, -2, -1.5, -1.5, -40.25, 2, 1, kNotANumber, kInf, 0, 3})},
            zeta);
  // Too many terms for TensorFlow. The sum over all integers is (pi / sin(pi q))^2.
  cases.add("zeta_far_left", {doubles({2}), doubles({-1e15 + 0.5})}, zeta)
      .expect({doubles({9.869604401089358}).literal});

  const Input a = f32({2, 1}, 0.5, 5);
  const Input x = f32({4}, 0.2, 8);
  const Input edge_a = doubles({0, 1, 0, -1, 1, 1, kInf, kNotANumber});
  const Input edge_x = doubles({1, 0, 0, 0, -1, kInf, 1, 1});
  cases.add("igamma", {a, x}, igamma);
  cases.add("igammac", {a, x}, igammac);
  cases.add("igamma_edges", {edge_a, edge_x}, igamma);
  cases.add("igammac_edges", {edge_a, edge_x}, igammac);
  cases.add("igamma_misfit", {f32({2}), f32({3})}, igamma).fails("Incompatible shapes");
  cases.add("igamma_grad_a", {a, x}, op_named("IgammaGradA"));

  const Input shapes = f32({6}, 0.5, 5).differentiated(false);
  cases.add("betainc", {shapes, shapes, f32({6}, 0.1, 0.9)}, betainc);
  cases.add("betainc_scalars", {shapes, Tensor::scalar(2.0F), f32({}, 0.1, 0.9)}, betainc);
  cases.add("betainc_edges",
            {doubles({0, 1, 1, 1, kNotANumber, 1, kInf}), doubles({1, 0, 1, 1, 1, 1, 1}),
             doubles({0.5, 0.5, 0, 1, 0.5, 2, 0.5})},
            betainc);
  cases.add("betainc_misfit", {shapes, f32({1}), shapes}, betainc).fails("not scalars");

  cases.add("nextafter", {f32({2, 3}), f32({3})}, nextafter);
  cases.add("nextafter_exact", {floats({1, 1, 1, -0x1p24F}), floats({2, 0, 1, 0})}, nextafter)
      .tolerance(1e-9);
}

KILN_OP_CASES(cases) {
  const auto scan = [](bool exclusive, bool reverse) -> Builder {
    return [=](In x) {
      return ops::cumulative_logsumexp(x[0], x[1], {.exclusive = exclusive, .reverse = reverse});
    };
  };
  const Input last = Tensor::scalar(-1);
  const Input first = Tensor::scalar(0);
  cases.add("logsumexp", {f32({2, 5}), last}, scan(false, false));
  cases.add("logsumexp_exclusive", {f32({4, 3}), first}, scan(true, false));
  cases.add("logsumexp_reverse", {f64({3, 300}), first}, scan(false, true));
  cases.add("logsumexp_both", {f32({2, 4}), last}, scan(true, true));
  cases.add("logsumexp_extremes", {doubles({-kInf, -kInf, -1000, 1000, 1000, kInf, 1}), first},
            scan(false, false));
  cases.add("logsumexp_empty", {f32({0, 2}), first}, scan(false, false));
  cases.add("logsumexp_bad_axis", {f32({2}), Tensor::scalar(1)}, scan(false, false)).fails("axis");
}

}  // namespace kiln::test
