/// \file
/// NumPy's .npy and .npz files.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "kiln/tensor.h"

namespace kiln {

/// Tensors by name.
using NamedTensors = std::map<std::string, Tensor>;

/// The array in a .npy file, of any byte order and memory order. A dtype that tensors lack is
/// widened: float16 to float32; int8, int16 and uint16 to int32; uint32 and uint64 to int64.
Tensor read_npy(const std::filesystem::path& file);

/// Writes a .npy file.
void write_npy(const std::filesystem::path& file, const Tensor& tensor);

/// The arrays in a .npz file, compressed or not, each read as by read_npy().
NamedTensors read_npz(const std::filesystem::path& file);

/// The options of write_npz().
struct NpzOptions {
  bool compressed = false;  ///< Deflates the arrays, as `numpy.savez_compressed` does.
};

/// Writes a .npz file, which must come to less than 4 GiB.
void write_npz(const std::filesystem::path& file, const NamedTensors& tensors,
               const NpzOptions& options = {});

}  // namespace kiln
