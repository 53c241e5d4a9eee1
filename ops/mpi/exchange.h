// An exchange is one collective operation that every rank takes part in.
//
// MPI pairs up collectives only by their order, so ranks that are out of step would hang, or add
// unrelated tensors. Each exchange therefore begins with a header, which all ranks gather and
// compare before any data moves.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "kiln/tensor.h"

namespace kiln::mpi {

// Larger tensors travel in pieces. That bounds MPI's working memory, and keeps counts within an
// int.
inline constexpr std::size_t kLargestPiece = std::size_t{4} << 20;

struct ExchangeHeader {
  ExchangeHeader() = default;
  // `description` and `details` must be the same on every rank. Messages show only the first.
  explicit ExchangeHeader(std::string_view description, std::string_view details = {});

  std::uint64_t identity = 0;
  std::uint64_t bytes = 0;  // That this rank adds to a gather.
  double weight = 1;        // Of this rank, in a mean.
  std::array<char, 104> label{};
};

struct Exchange {
  enum class Kind : std::uint8_t {
    kSum,        // `received` becomes the sum of every rank's `received`.
    kGather,     // It becomes every rank's `sent`, one after another. Their sizes may differ.
    kBroadcast,  // It becomes the root's `received`.
  };

  Kind kind = Kind::kSum;
  ExchangeHeader header{};
  // MPI cannot cancel a collective, so an exchange keeps its tensors alive if its run ends early.
  Tensor sent{};
  Tensor received{};
  bool is_mean = false;  // Whether to divide `received` by the sum of the weights.
  int root = 0;
};

// The elements, to write to, although the run and the exchange share the tensor.
std::byte* shared_elements(const Tensor& tensor);

// Copies `count` elements, times `factor`. Only floats may have a factor other than 1, and a factor
// of 0 gives zeros whatever they are. `to` may be `from`.
void copy_scaled(DType dtype, const std::byte* from, std::int64_t count, double factor,
                 std::byte* to);

// The last part of an exchange, once its data has arrived.
void finish_mean(const Exchange& exchange, double total_weight);

}  // namespace kiln::mpi
