// A branch or a loop as an exported graph has it: flat nodes behind a Switch or an Enter.
//
// Scopes nest as regions do. A tensor from outside crosses into each scope once: in a branch inside
// a loop, x becomes Switch(Enter(x), predicate). A node with no input from its scope would run even
// when the scope does not, so it gets a control input from the scope's "pivot", as TensorFlow calls
// it.
#pragma once

#include <string>
#include <vector>

#include "io/tensorflow/export/graph_writer.h"
#include "runtime/base/hash_table.h"

namespace kiln::io {

// A tensor by its name in the file.
struct Wire {
  std::string name;
  DType dtype = DType::kInvalid;
  bool is_reference = false;
};

class FlatScope {
 public:
  // The top level.
  explicit FlatScope(GraphWriter& writer) : writer_(writer) {}
  // One side of `predicate`, which is a tensor of `parent`.
  FlatScope(FlatScope& parent, const Node& owner, const std::string& predicate, bool side);
  // The frame of the loop `owner`. It needs a pivot before anything is added to it.
  FlatScope(FlatScope& parent, const Node& owner);

  void set_region(const Region* region) { region_ = region; }
  // A node that is live exactly when the scope runs.
  const std::string& pivot() const { return pivot_; }
  void set_pivot(std::string pivot) { pivot_ = std::move(pivot); }

  // Makes it a scope that runs whenever its parent does. `pivot` is a bool of the parent.
  void leave_open(std::string pivot) {
    is_open_ = true;
    pivot_ = std::move(pivot);
  }

  // The tensor as this scope sees it, brought in from outside if need be.
  Wire wire(Edge edge);
  // The same for a tensor of `home`, which is this scope or one around it.
  Wire bring(const Wire& wire, const FlatScope& home);
  // The value of `edge`, which is read after `controls` if it is a handle.
  Wire value(Edge edge, const std::string& reader, const std::vector<std::string>& controls = {});

  // Control inputs for those of `nodes` that are in this scope. The owner of a region already waits
  // for the others.
  std::vector<std::string> controls(const std::vector<const Node*>& nodes) const;
  // Adds a node that exists only in the file, and that runs only when the scope does.
  tf::NodeDef& add(std::string_view name, std::string_view op, std::vector<std::string> inputs,
                   const Attrs& attrs);
  std::string add_constant(std::string_view name, const Tensor& value);
  // For a loop's scope: takes a tensor of the parent into the first iteration, or into all.
  tf::NodeDef& enter(const Wire& wire, bool is_constant);

 private:
  Wire cross(const Wire& outside);

  GraphWriter& writer_;
  FlatScope* parent_ = nullptr;
  const Node* owner_ = nullptr;
  const Region* region_ = nullptr;  // Null at the top, and between the branches of a Case.
  std::string predicate_;           // Empty for a loop.
  bool side_ = false;
  bool is_open_ = false;
  std::string pivot_;
  HashSet<const Node*> written_;  // Variables.
  HashMap<std::string, Wire> crossed_;
};

}  // namespace kiln::io
