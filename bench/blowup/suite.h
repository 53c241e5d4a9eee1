/// \file
/// The parts of the blow-up suite. Each registers its cases with Google Benchmark.
#pragma once

#include <cstdint>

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

/// The cases named "target/...". Each reports a `figure`, and the `limit` that it must stay under.
void register_targets();

/// The cases named "unrolled/...": graphs whose size follows a count of branches or time steps.
void register_unrolled();

}  // namespace kiln::bench
