/// \file
/// Look-up tables that are filled from a text file.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "kiln/ops/lookup.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The options of static_hash_table_from_file(). By default it maps each line to its number.
struct TextFileOptions {
  static constexpr std::int64_t kWholeLine = -2;   ///< As an index: the line itself.
  static constexpr std::int64_t kLineNumber = -1;  ///< As an index: the line's number, from 0.

  DType key_dtype = DType::kString;        ///< string, int32 or int64.
  std::int64_t key_index = kWholeLine;     ///< The column of the key, from 0.
  DType value_dtype = DType::kInt64;       ///< string, int32, int64, float32 or float64.
  std::int64_t value_index = kLineNumber;  ///< The column of the value, from 0.
  std::int64_t vocab_size = -1;            ///< How many lines to read; -1 for all.
  char delimiter = '\t';                   ///< What is between two columns.
  std::int64_t offset = 0;                 ///< Added to each line's number.
  std::string name{};                      ///< The name of the node.
};

/// A static table with an entry for each line of `file`, which Session::initialize() reads. As in
/// TensorFlow, carriage returns are dropped, a byte order mark is part of the first line, and an
/// empty line is an error. The file may have up to 2 GiB.
LookupTable static_hash_table_from_file(const Graph& graph, const std::filesystem::path& file,
                                        const Operand& default_value,
                                        const TextFileOptions& options = {},
                                        Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
