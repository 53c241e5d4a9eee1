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
  // Whether they are lone small constants. A model may list a few, such as its version and sizes.
  bool is_litter = false;
};

// For twins by form. Nothing unless each piece has sources of its own.
std::optional<Verdict> judge_copies(const Structure& graph, const Housekeeping& housekeeping,
                                    const Series& series);
// For twins on the very same sources.
std::optional<Verdict> judge_expressions(const Structure& graph, const Series& series);
// For twins that only end alike: a net that is unrolled anew for each sentence, to its length.
std::optional<Verdict> judge_unrollings(const Structure& graph, const Series& series);

}  // namespace kiln::cli
