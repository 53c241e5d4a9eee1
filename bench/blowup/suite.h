/// \file
/// The parts of the blow-up suite. Each registers its cases with Google Benchmark.
#pragma once

#include <benchmark/benchmark.h>

#include <cstdint>
#include <functional>
#include <string>

#include "bench/blowup/patterns.h"

namespace kiln::bench {

/// Where a loop stops: at whichever of these comes first.
struct Caps {
  std::int64_t iterations = 2000;  ///< Its length.
  double seconds = 20;             ///< Its time.
  double mebibytes = 1024;         ///< The growth of resident memory.
};

/// One loop, cut into stretches of consecutive iterations, with a case for each stretch.
void register_series(const Pattern& pattern, Form form, const Caps& caps);

/// A case named "target/NAME", which reports a `figure`, and the `limit` that it must stay under.
void add_target(const std::string& name, double limit,
                const std::function<double(benchmark::UserCounters&)>& measure);

/// The targets on leaks.
void register_targets();

/// The cases named "unrolled/...": graphs whose size follows a count of branches or time steps.
void register_unrolled();

/// The cases named "limit/MODEL/PERCENT", which train in that share of their memory, and their
/// targets.
void register_limits();

}  // namespace kiln::bench
