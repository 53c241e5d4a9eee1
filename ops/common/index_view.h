// The elements of an int32 or int64 tensor, so that a kernel need not be compiled for both.
#pragma once

#include <cstdint>

#include "runtime/tensor/dtype_set.h"

namespace kiln {

class IndexView {
 public:
  // Throws InvalidArgumentError for any other dtype.
  IndexView(DType dtype, const void* data) : is_int64_(dtype == DType::kInt64), data_(data) {
    require_dtype(dtype, kIndices);
  }

  std::int64_t operator[](std::int64_t i) const {
    return is_int64_ ? static_cast<const std::int64_t*>(data_)[i]
                     : static_cast<const std::int32_t*>(data_)[i];
  }

 protected:
  bool is_int64() const { return is_int64_; }

 private:
  bool is_int64_;
  const void* data_;
};

class MutableIndexView : public IndexView {
 public:
  MutableIndexView(DType dtype, void* data) : IndexView(dtype, data), target_(data) {}

  // `value` must fit the dtype.
  void set(std::int64_t i, std::int64_t value) const {
    if (is_int64()) {
      static_cast<std::int64_t*>(target_)[i] = value;
    } else {
      static_cast<std::int32_t*>(target_)[i] = static_cast<std::int32_t>(value);
    }
  }

 private:
  void* target_;
};

}  // namespace kiln
