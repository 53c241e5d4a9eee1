// The phrases and totals that the text and the picture of an Explanation have in common.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "kiln/explanation.h"

namespace kiln {

// `plan.tensors[index]`. An Explanation is a public struct, so this throws InvalidArgumentError
// for an index that it does not have.
const ExplainedTensor& explained_tensor(const Explanation& plan, int index);

// The characters of valid UTF-8, which is taken as the columns that it fills.
std::size_t count_characters(std::string_view text);

// `printable(name)` in at most `limit` characters, with "..." in place of its beginning if it is
// longer. The end of a node's name is the part that tells it from its neighbours.
std::string abbreviated_name(std::string_view name, std::size_t limit);

// "2.5", whatever the locale.
std::string with_one_decimal(double number);

// "1 kernel", "3 kernels".
std::string count_with_noun(std::size_t count, std::string_view noun);

// "float32 [32, 10]".
std::string dtype_and_shape(const ExplainedTensor& tensor);

// "1.5 MiB", or "?" if the size depends on data.
std::string size_in_words(const ExplainedTensor& tensor);

// "4.0 KiB for 6 tensors, which would take 12.0 KiB with no reuse", or "empty".
std::string arena_in_words(const Explanation& plan);

// "1.5 MiB", or "at least 1.5 MiB" if the run has regions or sizes that depend on data.
std::string peak_in_words(const Explanation& plan);

}  // namespace kiln
