// What running independent ops side by side gains, on two threads. Sessions with and without it
// take turns, so that both meet the same noise.
#include <cstdint>
#include <iomanip>
#include <iostream>
#include <string>
#include <vector>

#include "bench/measure.h"
#include "bench/models.h"

namespace kiln::bench {
namespace {

Output relu_conv(const Output& images, std::int64_t taps, std::int64_t channels) {
  const Variable filter = weights(images.graph(), {taps, taps, images.shape()[3], channels});
  return ops::relu(ops::conv2d(images, filter, {.padding = ops::Padding::kSame}));
}

Output inception_block(const Output& images) {
  const std::int64_t width = images.shape()[3] / 4;
  const Output pooled = ops::max_pool(images, 3, 1, ops::Padding::kSame);
  return ops::concat({relu_conv(images, 1, width), relu_conv(relu_conv(images, 1, width), 3, width),
                      relu_conv(relu_conv(relu_conv(images, 1, width), 3, width), 3, width),
                      relu_conv(pooled, 1, width)},
                     3);
}

Output both_directions(const Output& sequence) {
  return RecurrentNet(sequence.graph()).looped(sequence) +
         RecurrentNet(sequence.graph()).looped(ops::reverse(sequence, {0}));
}

void compare(const std::string& name, const Shape& shape, Output (*model)(const Output&)) {
  constexpr int kTurns = 31;
  constexpr double kTurnSeconds = 0.02;
  const Graph graph;
  const Feed x = input(graph, shape);
  const Output y = model(x.tensor);
  const auto microseconds = [&](Session& session) {
    Step step = session.prepare({.feeds = {x.tensor}, .fetches = {y}});
    std::vector<double> times;
    for (const Stopwatch turn; turn.seconds() < kTurnSeconds;) {
      const Stopwatch call;
      step({x.value});
      times.push_back(call.seconds() * 1e6);
    }
    return median(times);
  };
  Session in_order(graph, {.threads = 2, .optimizations = {.run_side_by_side = false}});
  Session in_lanes(graph, {.threads = 2});
  in_order.initialize();
  in_lanes.initialize();
  std::vector<double> times;
  std::vector<double> gains;
  for (int turn = 0; turn < kTurns; ++turn) {
    const double before = microseconds(in_order);
    times.push_back(microseconds(in_lanes));
    gains.push_back(before / times.back());
  }
  std::cout << name << " on " << shape << ": " << std::fixed << std::setprecision(1)
            << median(times) << " us, " << std::setprecision(2) << median(gains)
            << " times as fast as in order\n";
}

void compare_all() {
  compare("a recurrent net in both directions", {100, 8, RecurrentNet::kUnits}, both_directions);
  for (const std::int64_t side : {4, 8, 32}) {
    compare("an Inception block", {1, side, side, 64}, inception_block);
  }
}

}  // namespace
}  // namespace kiln::bench

int main() { kiln::bench::compare_all(); }
