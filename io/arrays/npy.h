// The .npy format: a mark, a version, a header in Python's syntax, and then the elements.
//
//   \x93NUMPY 1.0 {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }  six floats
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "kiln/tensor.h"

namespace kiln::io {

Tensor decode_npy(std::string_view bytes);
// What the array holds, such as "strings of the NumPy dtype '<U5'", if a tensor cannot hold it.
std::optional<std::string> unsupported_elements(std::string_view bytes);
// The bytes that come before the elements in a .npy file of this tensor.
std::string npy_header(const Tensor& tensor);

}  // namespace kiln::io
