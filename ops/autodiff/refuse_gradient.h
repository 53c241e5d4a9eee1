// The gradient of an op whose result varies with its floats, but for which TensorFlow has no
// gradient either. kNoGradient would be wrong for it: a loss that also depends on those floats in
// another way would get a gradient that silently lacks a term.
#pragma once

namespace kiln {

class GradientContext;

// Throws UnimplementedError.
[[noreturn]] void refuse_gradient(GradientContext& context);

}  // namespace kiln
