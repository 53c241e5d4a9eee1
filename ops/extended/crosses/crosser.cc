#include "ops/extended/crosses/crosser.h"

#include <algorithm>
#include <charconv>
#include <limits>

#include "ops/extended/common/string_hashes.h"

namespace kiln {

std::uint64_t concatenate_fingerprints(std::uint64_t first, std::uint64_t second) {
  constexpr std::uint64_t kMultiplier = 0xc6a4a7935bd1e995;
  const auto mix = [](std::uint64_t x) { return x ^ (x >> 47U); };
  const std::uint64_t joined = first ^ kMultiplier ^ (mix(second * kMultiplier) * kMultiplier);
  return mix(mix(joined * kMultiplier) * kMultiplier);
}

Crosser::Crosser(const KernelArgs& args, std::int64_t column_count)
    : args_(args), columns_(args.temporary<Column>(column_count)) {}

void Crosser::add(const Column& column, std::int64_t rows) {
  require(added_ == 0 || rows == rows_, "Expected batch size ", rows_, " got ", rows, " in input ",
          added_, " of the cross");
  rows_ = rows;
  columns_[added_++] = column;
}

void Crosser::add_sparse(SparseParts parts) {
  const SparseInput sparse(args_, parts);
  const std::int64_t rows = sparse.dense_shape[0];
  const std::span<std::int64_t> splits = args_.temporary(add_dims(rows, 1));
  std::int64_t entry = 0;
  splits[0] = 0;
  for (std::int64_t row = 0; row < rows; ++row) {
    while (entry < sparse.count() && sparse.indices[entry][0] == row) ++entry;
    splits[row + 1] = entry;
  }
  if (entry < sparse.count()) {
    fail("indices[", entry, "] = ", sparse.indices[entry],
         " is out of order, or its row is not in [0, ", rows, ")");
  }
  add({.input = parts.values, .splits = splits.data(), .is_sparse = true}, rows);
}

void Crosser::add_ragged(int values, int row_splits) {
  const IntSpan splits = checked_row_splits(args_, row_splits, args_.size(values));
  add({.input = values, .splits = splits.data()}, std::ssize(splits) - 1);
}

void Crosser::add_dense(int matrix) {
  add({.input = matrix, .width = args_.shape(matrix)[1]}, args_.shape(matrix)[0]);
}

IntSpan Crosser::count_crosses() {
  const std::span<std::int64_t> splits = args_.temporary(add_dims(rows_, 1));
  splits[0] = 0;
  for (std::int64_t row = 0; row < rows_; ++row) {
    const auto length = [row](const Column& column) {
      return column.first(row + 1) - column.first(row);
    };
    // A row with an empty column has no crosses, however large the product of the others.
    std::int64_t count = std::ranges::all_of(columns_, length) ? 1 : 0;
    for (const Column& column : columns_) count = multiply_dims(count, length(column));
    splits[row + 1] = add_dims(splits[row], count);
  }
  splits_ = splits;
  return splits;
}

template <class Visit>
void Crosser::for_each_cross(const Visit& visit) const {
  const std::span<std::int64_t> features = args_.temporary(std::ssize(columns_));
  for (std::int64_t row = 0; row < rows_; ++row) {
    for (std::size_t i = 0; i < columns_.size(); ++i) features[i] = columns_[i].first(row);
    for (std::int64_t cross = splits_[row]; cross < splits_[row + 1]; ++cross) {
      visit(IntSpan(features));
      for (std::size_t i = columns_.size();
           i-- > 0 && ++features[i] == columns_[i].first(row + 1);) {
        features[i] = columns_[i].first(row);
      }
    }
  }
}

std::span<const std::string_view> Crosser::texts_of(const Column& column) const {
  const std::int64_t count = args_.size(column.input);
  if (args_.dtype(column.input) == DType::kString) {
    return {args_.input<std::string_view>(column.input), static_cast<std::size_t>(count)};
  }
  constexpr int kMostDigits = 20;  // With the sign.
  char* next = args_.temporary<char>(multiply_dims(count, kMostDigits)).data();
  const std::span<std::string_view> texts = args_.temporary<std::string_view>(count);
  for (std::int64_t i = 0; i < count; ++i) {
    char* end =
        std::to_chars(next, next + kMostDigits, args_.input<std::int64_t>(column.input)[i]).ptr;
    texts[i] = std::string_view(next, end);
    next = end;
  }
  return texts;
}

void Crosser::write_strings(std::string_view separator, std::string_view* crosses) const {
  const auto texts = args_.temporary<const std::string_view*>(std::ssize(columns_));
  for (std::size_t i = 0; i < columns_.size(); ++i) texts[i] = texts_of(columns_[i]).data();
  for_each_cross([&](IntSpan features) {
    std::size_t length = separator.size() * (features.size() - 1);
    for (std::size_t i = 0; i < features.size(); ++i) length += texts[i][features[i]].size();
    char* next = args_.run().keep_bytes(length).data();
    *crosses++ = std::string_view(next, length);
    for (std::size_t i = 0; i < features.size(); ++i) {
      if (i > 0) next = std::ranges::copy(separator, next).out;
      next = std::ranges::copy(texts[i][features[i]], next).out;
    }
  });
}

std::span<const std::uint64_t> Crosser::hashes_of(const Column& column,
                                                  const CrossHash& hash) const {
  const auto hash_of = [&](std::string_view bytes) -> std::uint64_t {
    if (hash.salt == nullptr) return farm_fingerprint(bytes);
    return keyed_sip_hash({hash.salt[0], hash.salt[1]}, bytes);
  };
  const bool is_text = args_.dtype(column.input) == DType::kString;
  const bool hashes_integers =
      hash.salt != nullptr || (hash.hashes_sparse_integers && column.is_sparse);
  const std::span<std::uint64_t> hashes = args_.temporary<std::uint64_t>(args_.size(column.input));
  for (std::size_t i = 0; i < hashes.size(); ++i) {
    if (is_text) {
      hashes[i] = hash_of(args_.input<std::string_view>(column.input)[i]);
      continue;
    }
    // TensorFlow hashes only the first four bytes of an int64.
    const std::int64_t* number = args_.input<std::int64_t>(column.input) + i;
    hashes[i] = hashes_integers ? hash_of({reinterpret_cast<const char*>(number), 4}) : *number;
  }
  return hashes;
}

void Crosser::write_hashes(const CrossHash& hash, std::int64_t* crosses) const {
  const auto hashes = args_.temporary<const std::uint64_t*>(std::ssize(columns_));
  for (std::size_t i = 0; i < columns_.size(); ++i) hashes[i] = hashes_of(columns_[i], hash).data();
  const std::uint64_t buckets =
      hash.buckets > 0 ? hash.buckets : std::numeric_limits<std::int64_t>::max();
  for_each_cross([&](IntSpan features) {
    std::uint64_t value = hashes[0][features[0]];
    if (hash.start) value = hash.combine(*hash.start, value);
    for (std::size_t i = 1; i < features.size(); ++i)
      value = hash.combine(value, hashes[i][features[i]]);
    *crosses++ = static_cast<std::int64_t>(value % buckets);
  });
}

}  // namespace kiln
