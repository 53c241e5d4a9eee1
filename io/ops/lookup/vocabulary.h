// Parsing a vocabulary: a text file in which each line gives a key and its value.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "kiln/io/vocabulary.h"

namespace kiln::io {

using VocabularyFormat = ops::TextFileOptions;

// Throws InvalidArgumentError if no file could be read in this format.
void check_format(const VocabularyFormat& format);

// Removes each of them, wherever it is, as TensorFlow does. Returns what is left of `text`.
std::string_view drop_carriage_returns(std::span<char> text);

// The number of entries that the text gives. Throws InvalidArgumentError if there are too few.
std::int64_t count_entries(std::string_view text, const VocabularyFormat& format);

// Writes `count` keys and values as tensors hold them. Strings point into `text`.
void parse_entries(std::string_view text, const VocabularyFormat& format, std::int64_t count,
                   std::byte* keys, std::byte* values);

}  // namespace kiln::io
