/// \file
/// Ops that reorder, join, split, repeat and pad tensors.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "kiln/operand.h"
#include "kiln/ops/window.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// Reorders the dimensions: axis i of the result is axis `perm[i]` of `a`. By default, reverses
/// their order.
Output transpose(const Operand& a, const Operand& perm = std::nullopt,
                 const OpOptions& options = {}, Location where = Location::here());

/// Swaps the last two dimensions.
Output matrix_transpose(const Operand& a, const OpOptions& options = {},
                        Location where = Location::here());

/// The vector y with `y[x[i]] == i`, where `x` holds each of 0 to n - 1 once.
Output invert_permutation(const Operand& x, const OpOptions& options = {},
                          Location where = Location::here());

/// Joins tensors along `axis`. Their other sizes must be equal.
Output concat(const OperandList& values, const Operand& axis, const OpOptions& options = {},
              Location where = Location::here());

/// The options of stack().
struct StackOptions {
  std::int64_t axis = 0;  ///< Where the new dimension goes.
  std::string name{};     ///< The node's name.
};

/// Joins tensors of one shape along a new dimension.
Output stack(const OperandList& values, const StackOptions& options = {},
             Location where = Location::here());

/// The options of unstack().
struct UnstackOptions {
  std::optional<std::int64_t> num{};  ///< The size along `axis`; needed only if it is not known.
  std::int64_t axis = 0;              ///< The dimension to remove.
  std::string name{};                 ///< The node's name.
};

/// The inverse of stack(): one tensor for each index along a dimension.
std::vector<Output> unstack(const Operand& value, const UnstackOptions& options = {},
                            Location where = Location::here());

/// The options of split().
struct SplitOptions {
  Operand axis = 0;    ///< The dimension to cut.
  std::string name{};  ///< The node's name.
};

/// The inverse of concat(). A constant number gives that many equal pieces. A vector of known
/// length gives their sizes, of which one may be -1, for whatever is left.
std::vector<Output> split(const Operand& value, const Operand& num_or_size_splits,
                          const SplitOptions& options = {}, Location where = Location::here());

/// Repeats the whole of `input` `multiples[i]` times along each axis i.
Output tile(const Operand& input, const Operand& multiples, const OpOptions& options = {},
            Location where = Location::here());

/// Repeats `input` along its missing dimensions and those of size 1, to fill `shape`.
Output broadcast_to(const Operand& input, const Operand& shape, const OpOptions& options = {},
                    Location where = Location::here());

/// What pad() puts around a tensor, shown for two elements before `a b c`.
enum class PadMode : std::uint8_t {
  kConstant,   ///< `0 0 a b c`
  kReflect,    ///< `c b a b c`. A padding must be less than the size.
  kSymmetric,  ///< `b a a b c`. A padding may be at most the size.
};

/// The options of pad().
struct PadOptions {
  PadMode mode = PadMode::kConstant;       ///< What the new elements are.
  Operand constant_values = std::nullopt;  ///< A scalar, for PadMode::kConstant. By default, 0.
  std::string name{};                      ///< The node's name.
};

/// Adds `paddings[i][0]` elements before and `paddings[i][1]` after each axis i.
Output pad(const Operand& tensor, const Operand& paddings, const PadOptions& options = {},
           Location where = Location::here());

/// Reverses the order of the elements along each of `axis`, a vector or one number.
Output reverse(const Operand& tensor, const Operand& axis, const OpOptions& options = {},
               Location where = Location::here());

/// The options of reverse_sequence().
struct ReverseSequenceOptions {
  std::int64_t batch_axis = 0;  ///< The dimension that `seq_lengths` runs along.
  std::string name{};           ///< The node's name.
};

/// In each item i of the batch, reverses the first `seq_lengths[i]` elements along `seq_axis`.
Output reverse_sequence(const Operand& input, const Operand& seq_lengths, std::int64_t seq_axis,
                        const ReverseSequenceOptions& options = {},
                        Location where = Location::here());

/// The options of space_to_depth() and depth_to_space().
struct SpaceToDepthOptions {
  DataFormat data_format = DataFormat::kNHWC;  ///< The order of the dimensions.
  std::string name{};                          ///< The node's name.
};

/// Moves each square of `block_size` (at least 2) pixels a side into the channels of one pixel, in
/// the order row, column, channel.
Output space_to_depth(const Operand& input, std::int64_t block_size,
                      const SpaceToDepthOptions& options = {}, Location where = Location::here());

/// The inverse of space_to_depth().
Output depth_to_space(const Operand& input, std::int64_t block_size,
                      const SpaceToDepthOptions& options = {}, Location where = Location::here());

/// Pads the dimensions after the batch with zeros, cuts them into blocks of `block_shape`, and
/// makes a batch of its own for each position within a block.
Output space_to_batch_nd(const Operand& input, const Operand& block_shape, const Operand& paddings,
                         const OpOptions& options = {}, Location where = Location::here());

/// The inverse of space_to_batch_nd(); `crops` says what to remove at both ends of each dimension.
Output batch_to_space_nd(const Operand& input, const Operand& block_shape, const Operand& crops,
                         const OpOptions& options = {}, Location where = Location::here());

/// space_to_batch_nd() for NHWC images and square blocks.
Output space_to_batch(const Operand& input, const Operand& paddings, std::int64_t block_size,
                      const OpOptions& options = {}, Location where = Location::here());

/// batch_to_space_nd() for NHWC images and square blocks.
Output batch_to_space(const Operand& input, const Operand& crops, std::int64_t block_size,
                      const OpOptions& options = {}, Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
