// Catching the errors of libpng and libjpeg. They report one through a callback that must not
// return, and an exception may not pass through their C frames, so the callback calls longjmp().
#pragma once

#include <array>
#include <csetjmp>
#include <cstdio>

#include "runtime/base/function_ref.h"

namespace kiln::io {

class CErrors {
 public:
  // False if `calls` ended in jump(). No object with a destructor may live inside `calls`.
  bool attempt(FunctionRef<void()> calls) {
    if (setjmp(landing_) != 0) return false;  // NOLINT(cert-err52-cpp)
    calls();
    return true;
  }

  [[noreturn]] void jump(const char* message) {
    std::snprintf(message_.data(), message_.size(), "%s", message);
    std::longjmp(landing_, 1);  // NOLINT(cert-err52-cpp)
  }

  const char* message() const { return message_.data(); }

 private:
  std::jmp_buf landing_ = {};
  std::array<char, 256> message_ = {};
};

}  // namespace kiln::io
