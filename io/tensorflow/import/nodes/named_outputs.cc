#include "io/tensorflow/import/nodes/named_outputs.h"

#include <algorithm>
#include <climits>
#include <numeric>

#include "io/files/file.h"
#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/tensorflow_ops.h"
#include "io/tensorflow/import/nodes/unsupported_outputs.h"

namespace kiln::io {
namespace {

// Clamps the number to an int. If the node has no such output, its consumer reports that.
int as_output_number(std::int64_t number) {
  return static_cast<int>(std::min<std::int64_t>(number, INT_MAX));
}

}  // namespace

std::vector<int> NamedOutputs::find(tf::NodeDef& node, const std::string& name,
                                    std::optional<int> index) {
  const tf::OpDef* definition = definition_in_file(in_file_, node.op());
  const std::optional<tf::OpDef> known =
      definition == nullptr ? tensorflow_op(node.op()) : std::nullopt;
  if (known) definition = &*known;
  if (definition == nullptr) return {guess(node, name, index.value_or(0))};
  std::int64_t first = 0;
  for (const auto& arg : definition->output_arg()) {
    const std::int64_t length = arg_length(node, *definition, arg);
    if (arg.name() != name) {
      first += length;
      continue;
    }
    if (index) return {as_output_number(first + *index)};
    check_output_count(first + length);
    std::vector<int> numbers(length);
    std::iota(numbers.begin(), numbers.end(), static_cast<int>(first));
    return numbers;
  }
  // A custom op may take the place of one of TensorFlow's, and name its output otherwise.
  require(known && known->output_arg_size() == 1, describe(node), " has no output named ",
          quote(name));
  return {guess(node, name, index.value_or(0))};
}

// Numbers an output of an op that nothing defines. The outputs of the first argument to be used
// keep their indices, and the others follow in the order of their use.
int NamedOutputs::guess(tf::NodeDef& node, const std::string& name, int index) {
  Guesses& guesses = guesses_[&node];
  if (guesses.numbers.empty()) guesses.first_name = name;
  const auto [entry, is_new] = guesses.numbers.try_emplace({name, index}, index);
  int& number = entry->second;
  if (!is_new) return number;
  if (name != guesses.first_name) set_attr(node, kGuessedOutputOrder, true);
  if (name != guesses.first_name || guesses.taken.contains(index)) {
    number = as_output_number(guesses.end);
  }
  guesses.taken.insert(number);
  guesses.end = std::max(guesses.end, std::int64_t{number} + 1);
  return number;
}

}  // namespace kiln::io
