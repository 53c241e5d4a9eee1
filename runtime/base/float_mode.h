// The floating-point mode that Kiln computes in, whatever mode the host's thread has.
#pragma once

#include <cstdint>

namespace kiln {

// While it lives, this thread rounds to nearest and traps no floating-point exception. Kiln's code
// raises them freely: a NaN is a valid result, and vector loops compute on padding. Afterwards the
// thread has the mode and the exception flags that it had before.
class FloatMode {
 public:
  enum class Denormals : std::uint8_t {
    kUnchanged,
    // For kernels, as in TensorFlow: denormals are up to a hundred times slower, and training
    // drifts into them.
    kFlushed,
  };

  explicit FloatMode(Denormals denormals = Denormals::kUnchanged) noexcept;
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode();

 private:
  std::uint64_t control_ = 0;
  std::uint64_t second_register_ = 0;  // The x87 unit's control word, or AArch64's flags.
};

}  // namespace kiln
