// The bytes of a .npy file.
#pragma once

#include <string>
#include <string_view>

#include "kiln/tensor.h"

namespace kiln::io {

Tensor decode_npy(std::string_view bytes);
// What comes before the tensor's own bytes.
std::string npy_header(const Tensor& tensor);

}  // namespace kiln::io
