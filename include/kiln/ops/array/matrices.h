/// \file
/// Bands and diagonals. The matrix_ ops work on the last two dimensions; the others are a batch.
#pragma once

#include <cstdint>
#include <string>

#include "kiln/operand.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// Keeps the main diagonal, `num_lower` below it and `num_upper` above it, and sets the rest to
/// zero. A negative number keeps that whole triangle.
Output matrix_band_part(const Operand& input, const Operand& num_lower, const Operand& num_upper,
                        const OpOptions& options = {}, Location where = Location::here());

/// A tensor of twice the rank with `result[i..., i...] = diagonal[i...]`, and zeros elsewhere.
Output diag(const Operand& diagonal, const OpOptions& options = {},
            Location where = Location::here());

/// The inverse of diag().
Output diag_part(const Operand& input, const OpOptions& options = {},
                 Location where = Location::here());

/// Several diagonals are stored as rows of one length, the highest first. This says to which side
/// the shorter ones keep: first those above the main diagonal, then those below it.
enum class DiagonalAlignment : std::uint8_t {
  kRightLeft,   ///< As LAPACK stores bands.
  kLeftRight,   ///< As cuSPARSE stores bands.
  kLeftLeft,    ///< All start at the first element.
  kRightRight,  ///< All end at the last element.
};

/// The options of matrix_diag().
struct MatrixDiagOptions {
  Operand k = 0;          ///< The diagonal, positive above the main one; or `{lowest, highest}`.
  Operand num_rows = -1;  ///< By default, as few as fit.
  Operand num_cols = -1;  ///< By default, as few as fit. If neither is given, a square.
  Operand padding_value = std::nullopt;  ///< The scalar outside the diagonals. By default, 0.
  DiagonalAlignment align = DiagonalAlignment::kRightLeft;  ///< How several diagonals are stored.
  std::string name{};                                       ///< The node's name.
};

/// Matrices with the given diagonal, or diagonals.
Output matrix_diag(const Operand& diagonal, const MatrixDiagOptions& options = {},
                   Location where = Location::here());

/// The options of matrix_diag_part().
struct MatrixDiagPartOptions {
  Operand k = 0;  ///< The diagonal, positive above the main one; or `{lowest, highest}`.
  Operand padding_value = std::nullopt;  ///< The scalar beside shorter diagonals. By default, 0.
  DiagonalAlignment align = DiagonalAlignment::kRightLeft;  ///< How several diagonals are stored.
  std::string name{};                                       ///< The node's name.
};

/// The diagonal, or diagonals, of each matrix.
Output matrix_diag_part(const Operand& input, const MatrixDiagPartOptions& options = {},
                        Location where = Location::here());

/// The options of matrix_set_diag().
struct MatrixSetDiagOptions {
  Operand k = 0;  ///< The diagonal, positive above the main one; or `{lowest, highest}`.
  DiagonalAlignment align = DiagonalAlignment::kRightLeft;  ///< How several diagonals are stored.
  std::string name{};                                       ///< The node's name.
};

/// `input`, with the diagonal, or diagonals, of each matrix replaced.
Output matrix_set_diag(const Operand& input, const Operand& diagonal,
                       const MatrixSetDiagOptions& options = {}, Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
