// In a function's body an input is "node:name:index", where `name` is one of the output arguments
// of the node's op. This finds the number that the output has in a graph. TopKV2 has the arguments
// "values" and "indices", so "top:indices:0" is "top:1".
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "io/tensorflow/format/node_def.h"
#include "runtime/base/hash_table.h"

namespace kiln::io {

// Marks a node of an op that neither the file nor TensorFlow defines, if several of its output
// arguments are used. Nothing says which comes first, so a custom op must not run in its place.
constexpr std::string_view kGuessedOutputOrder = "_kiln_guessed_output_order";

// For the nodes of one function.
class NamedOutputs {
 public:
  explicit NamedOutputs(const OpDefinitions* in_file) : in_file_(in_file) {}

  // The output at `index` in the argument `name`, or without an index all of the argument's. May
  // give the node kGuessedOutputOrder.
  std::vector<int> find(tf::NodeDef& node, const std::string& name, std::optional<int> index);

 private:
  // The numbers given so far to the outputs of an undefined op.
  struct Guesses {
    std::string first_name;
    std::map<std::pair<std::string, int>, int> numbers;
    HashSet<int> taken;
    std::int64_t end = 0;
  };

  int guess(tf::NodeDef& node, const std::string& name, int index);

  const OpDefinitions* in_file_;
  HashMap<const tf::NodeDef*, Guesses> guesses_;
};

}  // namespace kiln::io
