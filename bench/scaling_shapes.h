/// \file
/// Graphs whose size, or whose work, follows one number. Each would catch another kind of quadratic
/// cost.
#pragma once

#include <kiln/kiln.h>

#include <span>

namespace kiln::bench {

/// One family of graphs.
struct ScalingShape {
  /// Its name in the benchmark's report.
  const char* name;
  /// Adds the graph of `parts` parts on `x`, a float32 [16, 16], and returns a result that depends
  /// on some variable.
  Output (*build)(const Output& x, int parts);
};

/// All the families.
std::span<const ScalingShape> scaling_shapes();

}  // namespace kiln::bench
