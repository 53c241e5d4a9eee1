// Feature crosses. A column has some features, strings or int64, in each row. A row's crosses are
// all the ways to take one of its features from each column, with the last column varying fastest:
// [a, b] and [1, 2] give a1, a2, b1, b2. Each cross becomes one string, or one hash.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "ops/extended/common/sparse_input.h"

namespace kiln {

// The hash with which TensorFlow's crosses join two others.
std::uint64_t concatenate_fingerprints(std::uint64_t first, std::uint64_t second);

// How a cross becomes a number. A string feature's hash is its fingerprint, and by default an int64
// is its own hash.
struct CrossHash {
  std::int64_t buckets = 0;              // Any other than a positive number means 2^63 - 1.
  std::optional<std::uint64_t> start{};  // Without it, the first feature's hash is the start.
  bool hashes_sparse_integers = false;   // Fingerprints the int64 features of sparse columns too.
  const std::uint64_t* salt =
      nullptr;  // A key of two numbers. With it, SipHash hashes all features.
  std::uint64_t (*combine)(std::uint64_t, std::uint64_t) = concatenate_fingerprints;
};

// Lives within one call of a kernel, in whose temporary memory it works.
class Crosser {
 public:
  Crosser(const KernelArgs& args, std::int64_t column_count);

  // Each adds the next column, from the kernel's inputs. All must have the same number of rows.
  void add_sparse(SparseParts parts);
  void add_ragged(int values, int row_splits);
  void add_dense(int matrix);

  // Call it once, after the last column. Returns the row splits of the crosses.
  IntSpan count_crosses();
  // Each writes one element for every cross.
  void write_strings(std::string_view separator, std::string_view* crosses) const;
  void write_hashes(const CrossHash& hash, std::int64_t* crosses) const;

 private:
  struct Column {
    std::int64_t first(std::int64_t row) const {
      return splits != nullptr ? splits[row] : row * width;
    }

    int input = 0;                         // That of the features.
    const std::int64_t* splits = nullptr;  // Null for a dense column.
    std::int64_t width = 0;                // Of a dense column.
    bool is_sparse = false;
  };

  void add(const Column& column, std::int64_t rows);
  std::span<const std::string_view> texts_of(const Column& column) const;
  std::span<const std::uint64_t> hashes_of(const Column& column, const CrossHash& hash) const;
  // Calls `visit` with each cross, as the number of one feature in each column.
  template <class Visit>
  void for_each_cross(const Visit& visit) const;

  const KernelArgs& args_;
  std::span<Column> columns_;
  std::size_t added_ = 0;
  std::int64_t rows_ = 0;
  IntSpan splits_;
};

}  // namespace kiln
