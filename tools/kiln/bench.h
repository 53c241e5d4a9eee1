// What `kiln bench` measures. docs/command-line.md says what each figure means.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kiln/reports.h"

namespace kiln::cli {

struct BenchReport {
  double median_us = 0;
  double min_us = 0;
  double p90_us = 0;
  std::int64_t steps = 0;
  double first_run_us = 0;
  double load_us = 0;
  std::size_t peak_bytes = 0;
  bool peak_is_exact = true;
  std::size_t session_bytes = 0;
  Recomputation recomputed{};
};

}  // namespace kiln::cli
