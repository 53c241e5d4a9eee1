// How a tensor holds strings.
//
// Each element is a std::string_view, so an op that only moves elements copies their bytes as it
// does those of numbers. A tensor that has just been written borrows its characters, from the
// kernel's inputs or its working memory. own_characters() then copies them into one block that the
// tensor's buffer keeps alive. The executor does that after each kernel, so every tensor that an op
// or a user is given owns its characters.
#pragma once

#include <cstddef>

#include "kiln/tensor.h"
#include "runtime/base/function_ref.h"
#include "runtime/tensor/buffer.h"

namespace kiln {

// Does nothing for another dtype, or if the tensor owns them already.
void own_characters(
    Tensor& tensor, FunctionRef<BufferRef(std::size_t)> allocate = [](std::size_t bytes) {
      return Buffer::allocate(bytes);
    });

// Tensor::byte_size(), and the block of characters if there is one.
std::size_t bytes_held(const Tensor& tensor);

}  // namespace kiln
