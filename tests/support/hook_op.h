// An op that calls the test at an exact point of planning or of a run.
#pragma once

#include <algorithm>
#include <functional>
#include <string>

#include "kiln/kiln.h"

namespace kiln::test {

struct Hooks {
  std::function<void()> in_shape_rule = [] {};
  std::function<void()> in_kernel = [] {};
};

// Registers an op that passes a float32 tensor on. `hooks` must outlive the graph's runs.
inline void register_hook_op(const Graph& graph, const std::string& name, const Hooks& hooks) {
  register_op(graph, {.name = name,
                      .inputs = {{{DType::kFloat32}}},
                      .shape_rule =
                          [&hooks](const ShapeContext& context) {
                            hooks.in_shape_rule();
                            return context.inputs;
                          },
                      .kernel =
                          [&hooks](KernelContext& context) {
                            hooks.in_kernel();
                            std::ranges::copy(context.input<float>(0),
                                              context.output<float>(0).begin());
                          }});
}

inline Output hook(const Output& x, const std::string& name = "Hook") {
  return ops::custom(x.graph(), name, {x}).output(0);
}

}  // namespace kiln::test
