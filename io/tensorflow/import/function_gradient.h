// A gradient that a function of the file computes.
//
// It belongs to an IdentityN that passes on some node's outputs, and also takes that node's inputs
// and whatever else the function needs. For y = f(x), with the gradient function g(x, dy), that is
// IdentityN(y, x) with the arguments {1, gradient_of(0)} and the results {1}.
//
// The function is inlined when the gradient is asked for. Attributes that a file can hold say how
// it is called, so the gradient survives an export.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "io/tensorflow/import/nodes/node_adder.h"

namespace kiln::io {

// How to call a gradient function. The numbers are indices among the inputs of the IdentityN.
struct GradientCall {
  // As an argument: the gradient of this output, not the value of this input.
  static constexpr std::int64_t gradient_of(std::int64_t output) { return -1 - output; }

  tf::NameAttrList function;
  std::vector<std::int64_t> arguments;
  std::vector<std::int64_t> results;  // For each of the function's, whose gradient it is.
};

class FunctionGradients {
 public:
  explicit FunctionGradients(const NodeImport& import);

  // The function that the library gives as another's gradient; null if it gives none.
  const std::string* gradient_of(std::string_view function) const;

  // Adds the IdentityN, beside `site`, and returns what it makes of `outputs`.
  std::vector<Edge> add(NodeAdder& adder, const Site& site, const GradientCall& call,
                        const std::vector<Edge>& outputs, const std::vector<Edge>& others);
  // If `attrs` name a gradient function that the file has, adds the object that inlines it. This is
  // for an IdentityN that Kiln has exported before.
  void attach(Attrs& attrs);

 private:
  std::string needed_functions(const std::string& name) const;

  std::string_view source_;
  HashMap<std::string_view, const tf::FunctionDef*> functions_;
  HashMap<std::string_view, const tf::GradientDef*> gradients_;
  HashMap<std::string, std::shared_ptr<const AttrObject>> made_;
};

}  // namespace kiln::io
