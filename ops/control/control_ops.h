// What the files of the control family share.
#pragma once

#include <string>

#include "kiln/scopes.h"
#include "runtime/graph/handle_access.h"
#include "runtime/op/op.h"

namespace kiln {

// Any number of inputs that the kernel takes whole, whatever their shapes, lists too. Any
// dtype will do: a region may capture the output of an imported node that cannot run.
inline constexpr Param kWholeTensors = {.type_attr = "Tin",
                                        .dtypes = kAnyDType,
                                        .is_list = true,
                                        .use = Param::Use::kTensor,
                                        .accepts_lists = true};

// For a builder that calls a function of the user's, whose nodes keep their own lines. Make it
// before the builder's Composite.
class UserCode {
 public:
  explicit UserCode(const Graph& graph);
  // Holds while the function runs.
  ScopeGuard enter() const;

 private:
  Graph graph_;
  bool called_by_user_;
};

// Throws InvalidArgumentError for a tensor of another graph, or of a scratch that this is not.
Edge edge_in(const Graph& graph, const Output& tensor);
std::vector<Edge> edges_in(const Graph& graph, const std::vector<Output>& tensors);
std::vector<Output> outputs_in(const Graph& graph, const std::vector<Edge>& edges);
std::vector<Output> outputs_of(const Graph& graph, const Node* node);
// The present name scope without its last "/": the name for the node that a composite is about.
std::string scope_name(const Graph& graph);

// What is known of a value that has either info; its dtype and kind are `a`'s.
TensorInfo relax(const TensorInfo& a, const TensorInfo& b);
// Without any constant, and a variable as its value.
TensorInfo plain(const TensorInfo& info);
// "float32 [2]" or "a list of float32 [2]".
std::string describe(const TensorInfo& info);
bool same_type(const TensorInfo& a, const TensorInfo& b);

}  // namespace kiln
