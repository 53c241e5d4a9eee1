// Whether a series is a leak, and of which pattern, from what its pieces hold.
#pragma once

#include <optional>

#include "housekeeping.h"
#include "series.h"

namespace kiln::cli {

struct Verdict {
  Pattern pattern = Pattern::kExpression;
  // Whether the pieces are too slight to prove a leak alone. TensorFlow's own functions leave such
  // unused nodes behind, also in a loop that builds something new each time.
  bool needs_company = false;
  // Whether they are lone small constants or groups, which count only in great numbers.
  bool is_litter = false;
};

// For twins by form. Nothing unless each piece has sources of its own.
std::optional<Verdict> judge_copies(const Structure& graph, const Housekeeping& housekeeping,
                                    const Series& series);
// For twins by expression.
std::optional<Verdict> judge_expressions(const Structure& graph, const Series& series);

}  // namespace kiln::cli
