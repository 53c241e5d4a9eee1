// The .npy format: a mark, a version, a header in Python's syntax, and then the elements.
//
//   \x93NUMPY 1.0 {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }  six floats
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "kiln/tensor.h"

namespace kiln::io {

// The array in the file's own dtype.
Tensor decode_npy(std::string_view bytes);
// What the array holds, such as "strings of the NumPy dtype '<U5'", if a tensor cannot hold it, or
// if it is not real numbers or bools and only those are wanted.
std::optional<std::string> unsupported_elements(std::string_view bytes, bool only_real);
// What read_npy() and read_npz() give unless they are asked to keep the dtype.
Tensor widened_array(const Tensor& tensor);

// A .npy file, in two parts.
struct EncodedNpy {
  std::string header;
  Tensor elements;  // Whose bytes follow the header.
};
EncodedNpy encode_npy(const Tensor& tensor);

}  // namespace kiln::io
