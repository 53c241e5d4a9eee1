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

/// The options of read_npy().
struct ReadNpyOptions {
  bool keep_dtype = false;  ///< Gives the file's own dtype, and widens none.
};

/// The array in a .npy file, of any byte order and memory order. NumPy's `S` and `U` arrays become
/// strings, the latter in UTF-8. float16 is widened to float32; int8, int16 and uint16 to int32;
/// uint32 and uint64 to int64.
Tensor read_npy(const std::filesystem::path& file);
/// The same, with options.
Tensor read_npy(const std::filesystem::path& file, const ReadNpyOptions& options);

/// Writes a .npy file. Strings become NumPy's `S`, whose readers drop zero bytes at a string's end.
/// For the dtypes that NumPy lacks, bfloat16 becomes float32, and a quantized dtype its integers.
void write_npy(const std::filesystem::path& file, const Tensor& tensor);

/// The options of read_npz().
struct ReadNpzOptions {
  /// Receives a warning for each entry that is left out. If empty, they go to standard error.
  std::function<void(const std::string& message)> on_warning{};
  /// Gives each array in its own dtype, and reads strings and complex numbers too.
  bool keep_dtypes = false;
};

/// The arrays in a .npz file, compressed or not, each read as by read_npy(). An entry that is not
/// real numbers or bools, such as Python objects, is left out with a warning; if that leaves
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
