// Tensors over the user's memory: what may be done with them. See Tensor::borrow().
#pragma once

#include "kiln/tensor.h"

namespace kiln {

bool is_borrowed(const Tensor& tensor);

// False if typed code cannot read the elements where they are: they are not aligned to their size,
// or they are bools whose bytes are neither 0 nor 1. Only borrowed memory can be like that.
bool is_readable(const Tensor& tensor);
// The tensor, or else a copy of it that is readable.
Tensor readable(const Tensor& tensor);

// The tensor, or a copy if it is borrowed. Whatever keeps a user's tensor beyond the call that
// brought it must keep this.
Tensor without_borrowing(const Tensor& tensor);

// Copies the bytes of `count` elements, and makes each bool 0 or 1.
void copy_user_elements(DType dtype, const void* from, std::size_t count, void* to);

}  // namespace kiln
