/// \file
/// Tensors of one value, sequences and indicators.
///
/// Where all of an op's inputs may be numbers, it comes twice: give it the graph first, unless one
/// of the inputs is a tensor. So `zeros(graph, {2, 3})`, but `zeros({batch_size, 3})`.
#pragma once

#include <cstdint>
#include <string>

#include "kiln/graph.h"
#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// A tensor of shape `dims` with the scalar `value` in every element.
Output fill(const Operand& dims, const Operand& value, const OpOptions& options = {},
            Location where = Location::here());
/// The same, in `graph`.
Output fill(const Graph& graph, const Operand& dims, const Operand& value,
            const OpOptions& options = {}, Location where = Location::here());

/// The options of zeros() and ones().
struct ZerosOptions {
  DType dtype = DType::kFloat32;  ///< The type of the elements.
  std::string name{};             ///< The node's name.
};

/// A tensor of zeros. The graph holds its shape, not its elements.
Output zeros(const Operand& shape, const ZerosOptions& options = {},
             Location where = Location::here());
/// The same, in `graph`.
Output zeros(const Graph& graph, const Operand& shape, const ZerosOptions& options = {},
             Location where = Location::here());

/// A tensor of ones. The graph holds its shape, not its elements.
Output ones(const Operand& shape, const ZerosOptions& options = {},
            Location where = Location::here());
/// The same, in `graph`.
Output ones(const Graph& graph, const Operand& shape, const ZerosOptions& options = {},
            Location where = Location::here());

/// The options of zeros_like() and ones_like().
struct ZerosLikeOptions {
  DType dtype = DType::kInvalid;  ///< The type of the elements. By default, the input's.
  std::string name{};             ///< The node's name.
};

/// Zeros in the shape of `input`.
Output zeros_like(const Operand& input, const ZerosLikeOptions& options = {},
                  Location where = Location::here());

/// Ones in the shape of `input`.
Output ones_like(const Operand& input, const ZerosLikeOptions& options = {},
                 Location where = Location::here());

/// The options of range().
struct RangeOptions {
  /// A float type, int32 or int64, to which tensors are cast. By default, the widest of the
  /// inputs'.
  DType dtype = DType::kInvalid;
  std::string name{};  ///< The node's name.
};

/// The vector `start`, `start + delta` and so on, short of `limit`. Without a limit, from 0 to
/// `start`. It is an error if `delta` is 0 or leads away from `limit`.
Output range(const Operand& start, const Operand& limit = std::nullopt, const Operand& delta = 1,
             const RangeOptions& options = {}, Location where = Location::here());
/// The same, in `graph`.
Output range(const Graph& graph, const Operand& start, const Operand& limit = std::nullopt,
             const Operand& delta = 1, const RangeOptions& options = {},
             Location where = Location::here());

/// A vector of `num` evenly spaced floats from the scalar `start` to `stop`, both included.
Output linspace(const Operand& start, const Operand& stop, const Operand& num,
                const OpOptions& options = {}, Location where = Location::here());
/// The same, in `graph`.
Output linspace(const Graph& graph, const Operand& start, const Operand& stop, const Operand& num,
                const OpOptions& options = {}, Location where = Location::here());

/// The options of one_hot().
struct OneHotOptions {
  Operand on_value = std::nullopt;   ///< A scalar; by default 1, or true.
  Operand off_value = std::nullopt;  ///< A scalar; by default 0, or false.
  std::int64_t axis = -1;            ///< Where the new dimension goes; -1 is last.
  DType dtype = DType::kInvalid;     ///< By default that of the two values, or else float32.
  std::string name{};                ///< The node's name.
};

/// Replaces each integer of `indices` with `depth` elements, of which the one at that index is on.
/// An index outside [0, depth) turns none on.
Output one_hot(const Operand& indices, const Operand& depth, const OneHotOptions& options = {},
               Location where = Location::here());

/// The options of eye().
struct EyeOptions {
  Operand num_columns = std::nullopt;  ///< By default, as many as rows.
  Operand batch_shape = std::nullopt;  ///< Leading dimensions, along which the matrix repeats.
  DType dtype = DType::kFloat32;       ///< The type of the elements.
  std::string name{};                  ///< The result's name.
};

/// A matrix with ones on its main diagonal and zeros elsewhere.
Output eye(const Operand& num_rows, const EyeOptions& options = {},
           Location where = Location::here());
/// The same, in `graph`.
Output eye(const Graph& graph, const Operand& num_rows, const EyeOptions& options = {},
           Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
