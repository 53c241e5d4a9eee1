// The bytes of a .npy file.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "kiln/tensor.h"

namespace kiln::io {

Tensor decode_npy(std::string_view bytes);
// What the array holds, such as "strings of the NumPy dtype '<U5'", if a tensor cannot hold it.
std::optional<std::string> unsupported_elements(std::string_view bytes);
// What comes before the tensor's own bytes.
std::string npy_header(const Tensor& tensor);

}  // namespace kiln::io
