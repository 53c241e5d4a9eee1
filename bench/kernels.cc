// Single ops on one thread. Products report their share of the core's measured peak; the others
// report the bytes that they read and write. KILN_ISA chooses the instruction set.
#include <benchmark/benchmark.h>

#include <algorithm>
#include <functional>
#include <iostream>
#include <string>

#include "bench/measure.h"
#include "bench/models.h"
#include "kiln/ops/volumes.h"
#include "ops/kernels/isa.h"
#include "ops/kernels/loops/machine.h"

namespace kiln::bench {
namespace {

using Expression = std::function<Output(const Output& x)>;

// The best of some short bursts of multiply-adds that never leave the registers.
double peak_flops() {
  double best = 0;
  for (int burst = 0; burst < 10; ++burst) {
    const Stopwatch stopwatch;
    const double work = kernels::table<kernels::MachineKernels>().multiply_add_at_peak(1'000'000);
    best = std::max(best, work / stopwatch.seconds());
  }
  return best;
}

// Times a warm step. `products` is the multiply-adds for each element of the result, or 0.
void add_case(const std::string& name, const Shape& shape, std::int64_t products,
              const Expression& expression, const Optimizations& optimizations = {}) {
  const auto run = [=](benchmark::State& state) {
    const Graph graph;
    const Feed x = input(graph, shape);
    const Output y = expression(x.tensor);
    Session session(graph, {.threads = 1, .optimizations = optimizations});
    Step step = session.prepare({.feeds = {x.tensor}, .fetches = {y}});
    const auto bytes = x.value.byte_size() + step({x.value})[0].byte_size();

    const Stopwatch stopwatch;
    for ([[maybe_unused]] auto iteration : state) step({x.value});
    const double steps_per_second = static_cast<double>(state.iterations()) / stopwatch.seconds();
    if (products == 0) {
      state.counters["GB/s"] = static_cast<double>(bytes) * steps_per_second / 1e9;
      return;
    }
    const auto multiply_adds = static_cast<double>(products * y.shape().num_elements());
    state.counters["GFLOP/s"] = 2 * multiply_adds * steps_per_second / 1e9;
    // Measured beside each case, because the clock rate moves.
    state.counters["percent_of_peak"] = 100 * 2 * multiply_adds * steps_per_second / peak_flops();
  };
  benchmark::RegisterBenchmark(name.c_str(), run)->Unit(benchmark::kMicrosecond);
}

std::string sizes(const Shape& shape) {
  std::string text;
  for (const std::int64_t size : shape) text += (text.empty() ? "" : "x") + std::to_string(size);
  return text;
}

void add_matmul(std::int64_t m, std::int64_t k, std::int64_t n) {
  add_case("matmul/" + sizes({m, k, n}), {m, k}, k,
           [=](const Output& x) { return ops::matmul(x, noise({k, n})); });
}

// The work is counted as for a direct convolution, so Winograd's method can pass 100%.
void add_conv(std::int64_t side, std::int64_t in, std::int64_t out, std::int64_t window,
              std::int64_t stride = 1) {
  const Shape image = {1, side, side, in};
  const Shape filter = {window, window, in, out};
  const std::string name = sizes(image) + "/" + sizes(filter) + "/" + std::to_string(stride);
  const auto conv = [=](const Output& x) {
    return ops::conv2d(x, noise(filter), {.strides = stride, .padding = ops::Padding::kSame});
  };
  add_case("conv/" + name, image, window * window * in, conv);
  if (window == 3 && stride == 1) {
    add_case("direct_conv/" + name, image, window * window * in, conv, {.winograd = false});
  }
}

#ifdef KILN_BENCH_EXTENDED
// A 3 x 3 x 3 convolution of 8 planes, to compare with the 3 x 3 one of a plane.
void add_conv3d(std::int64_t side, std::int64_t in, std::int64_t out) {
  const Shape volume = {1, 8, side, side, in};
  const Shape filter = {3, 3, 3, in, out};
  const std::string name = sizes(volume) + "/" + sizes(filter) + "/1";
  const auto conv = [=](const Output& x) {
    return ops::conv3d(x, noise(filter), {.padding = ops::Padding::kSame});
  };
  add_case("conv3d/" + name, volume, 27 * in, conv);
  add_case("direct_conv3d/" + name, volume, 27 * in, conv, {.winograd = false});
}
#endif

void add_products() {
  add_matmul(1, 784, 256);
  add_matmul(8, 256, 512);
  add_matmul(256, 784, 256);
  add_matmul(1024, 1024, 1024);
  add_conv(224, 3, 64, 7, 2);
  add_conv(56, 64, 256, 1);
  add_conv(56, 128, 128, 3, 2);
  add_conv(112, 64, 64, 3);
  add_conv(28, 256, 256, 3);
#ifdef KILN_BENCH_EXTENDED
  add_conv3d(112, 64, 64);
  add_conv3d(28, 256, 256);
#endif
  add_case("depthwise/1x56x56x144/3x3", {1, 56, 56, 144}, 9, [](const Output& x) {
    return ops::depthwise_conv2d(x, noise({3, 3, 144, 1}), {.padding = ops::Padding::kSame});
  });
}

void add_passes_over_memory() {
  const auto add = [](const std::string& name, const Shape& shape, const Expression& expression) {
    add_case(name + "/" + sizes(shape), shape, 0, expression);
  };
  add("add", {100, 1000}, [](const Output& x) { return x + 1.0F; });
  add("fused_chain", {100, 1000}, [](const Output& x) { return ops::relu(x * 2.0F + 1.0F) - x; });
  add("tanh", {100, 1000}, [](const Output& x) { return ops::tanh(x); });
  add("softmax", {100, 1000}, [](const Output& x) { return ops::softmax(x); });
  add("sum_of_rows", {100, 1000}, [](const Output& x) { return ops::reduce_sum(x, 1); });
  add("sum_of_columns", {100, 1000}, [](const Output& x) { return ops::reduce_sum(x, 0); });
  add("transpose", {500, 500}, [](const Output& x) { return ops::transpose(x); });
  add("max_pool", {1, 112, 112, 64},
      [](const Output& x) { return ops::max_pool(x, 3, 2, ops::Padding::kSame); });
  add("resize_bilinear", {1, 32, 32, 21},
      [](const Output& x) { return ops::resize_bilinear(x, {256, 256}); });
}

}  // namespace
}  // namespace kiln::bench

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::AddCustomContext("instruction set",
                              std::string(kiln::kernels::isa_name(kiln::kernels::active_isa())));
  benchmark::AddCustomContext("peak GFLOP/s", std::to_string(kiln::bench::peak_flops() / 1e9));
  kiln::bench::add_products();
  kiln::bench::add_passes_over_memory();
  benchmark::RunSpecifiedBenchmarks();
} catch (const kiln::Error& error) {
  std::cerr << "kernels: " << error.what() << '\n';
  return 1;
}
