// A ragged tensor as one string.
//
// TensorFlow packs a ragged tensor into one element of dtype variant, so that map_fn can put it in
// a tensor list. Kiln has no such elements, and uses strings, which all array ops can move. The
// format is private to a run. It is int64 numbers in the machine's byte order:
//
//   the values' dtype, the ragged rank, the values' rank, their sizes,
//   for each ragged dimension, the number of row splits and then the splits,
//
// and then the values' bytes. A string value is its length and then its characters.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "ops/extended/common/sparse_input.h"

namespace kiln {

// Points at memory that lasts for the kernel's call.
struct RaggedView {
  std::span<const IntSpan> splits{};  // Those of a slice of a larger tensor need not start with 0.
  DType dtype = DType::kInvalid;
  Shape shape{};
  const std::byte* values = nullptr;
};

std::string_view encode_ragged(const KernelArgs& args, const RaggedView& tensor);
// Throws InvalidArgumentError unless `text` is a valid tensor of this dtype and ragged rank.
RaggedView decode_ragged(const KernelArgs& args, std::string_view text, DType dtype,
                         int ragged_rank);

}  // namespace kiln
