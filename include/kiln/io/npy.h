/// \file
/// NumPy's .npy and .npz files.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "kiln/tensor.h"

#pragma GCC visibility push(default)

namespace kiln {

/// Tensors by name.
using NamedTensors = std::map<std::string, Tensor>;

/// The array in a .npy file, of any byte order and memory order. A dtype that tensors lack is
/// widened: float16 to float32; int8, int16 and uint16 to int32; uint32 and uint64 to int64.
Tensor read_npy(const std::filesystem::path& file);

/// Writes a .npy file.
void write_npy(const std::filesystem::path& file, const Tensor& tensor);

/// The options of read_npz().
struct ReadNpzOptions {
  /// Receives a warning for each entry that is left out. If empty, they go to standard error.
  std::function<void(const std::string& message)> on_warning{};
};

/// The arrays in a .npz file, compressed or not, each read as by read_npy(). An entry that a tensor
/// cannot hold, such as strings or Python objects, is left out with a warning; if that leaves
/// nothing, throws UnimplementedError.
NamedTensors read_npz(const std::filesystem::path& file, const ReadNpzOptions& options = {});

/// The options of write_npz().
struct NpzOptions {
  bool compressed = false;  ///< Deflates the arrays, as `numpy.savez_compressed` does.
};

/// Writes a .npz file, which must come to less than 4 GiB.
void write_npz(const std::filesystem::path& file, const NamedTensors& tensors,
               const NpzOptions& options = {});

}  // namespace kiln

#pragma GCC visibility pop
