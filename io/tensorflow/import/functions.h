// A file's function library. A function is read once for each set of values of its attributes,
// however often it is called. Before anything is inlined, the calls are measured: 30 functions that
// each call the next one twice would inline to a billion nodes, and are refused.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/tensorflow/import/function_gradient.h"
#include "io/tensorflow/import/node_list.h"
#include "io/tensorflow/import/nodes/optionals.h"
#include "runtime/base/hash_table.h"

namespace kiln::io {

// A function with its attribute placeholders filled in, and its inputs spelt as in a graph. The
// first nodes stand for its arguments.
struct Function {
  tf::NameAttrList instance;  // Its name, and the values of its placeholders.
  NodeDefs defs;
  std::optional<NodeList> nodes;
  int arg_count = 0;
  std::vector<InputRef> results;
  std::vector<DType> result_dtypes;
  std::vector<int> control_results;
  std::int64_t inlined_size = 0;  // In nodes, with those of the functions that it calls.
  int height = 0;                 // Of the calls under it, and its own; 0 while that is unknown.

  // Whether result `index` is argument `index`, whatever Identity nodes lie between.
  bool returns_unchanged(int index) const;
  // Of the node, or else the argument, with this name; kNoNode if there is neither.
  int place_of(std::string_view name);

 private:
  HashMap<std::string_view, int> places_;  // Filled when first needed.
};

enum class CallKind : std::uint8_t { kCall, kIf, kCase, kWhile };

struct Callees {
  CallKind kind = CallKind::kCall;
  std::vector<Function*> functions;  // For kIf: then, else. For kWhile: the condition, the body.
};

class Functions {
 public:
  explicit Functions(const NodeAdder& adder);

  // What `def` calls; nothing if it is no call, or one that stays as it is.
  std::optional<Callees> callees(const tf::NodeDef& def) { return find_callees(def, 0); }

  // These throw ResourceExhaustedError if calls go too deep or would add too many nodes.
  void check_calls(const NodeDefs& defs);
  void count_copies(std::int64_t nodes);

  std::uint64_t& implied_bytes() { return implied_bytes_; }
  Optionals& optionals() { return optionals_; }
  FunctionGradients& gradients() { return gradients_; }

  // The name of the function that computes a gradient, which a node's "_gradient_op_type" names; or
  // empty.
  std::string registered_gradient(std::string_view gradient) const;
  // Null unless the file is a SavedModel that describes the function.
  const SavedFunction* saved(const std::string& function) const;

 private:
  using AttrEntries = google::protobuf::RepeatedPtrField<tf::AttrEntry>;

  std::optional<Callees> find_callees(const tf::NodeDef& def, int depth);
  Function* instantiate(const std::string& name, const AttrEntries& attrs, int depth);
  void measure(Function& function, int depth);
  std::int64_t inlined_size(const tf::NodeDef& def, int depth, int& height);

  const NodeAdder& adder_;
  HashMap<std::string_view, const tf::FunctionDef*> library_;
  HashMap<std::string_view, std::string_view> registered_gradients_;
  HashMap<std::string, std::unique_ptr<Function>> instances_;
  Optionals optionals_;
  FunctionGradients gradients_;
  std::int64_t instantiated_nodes_ = 0;
  std::int64_t copied_nodes_ = 0;
  std::uint64_t implied_bytes_ = 0;
};

}  // namespace kiln::io
