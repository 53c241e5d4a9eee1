// The registers are used directly because every run passes here, and <cfenv> saves the whole x87
// state, which takes as long as a small run.
#include "runtime/base/float_mode.h"

#if defined(__SSE2__)
#include <xmmintrin.h>
#elif !defined(__aarch64__)
#include <cfenv>
#endif

namespace kiln {

#if defined(__SSE2__)

namespace {

constexpr unsigned kSseTrapsOff = 0x1f80;
constexpr unsigned kSseRounding = 0x6000;  // Zero means to nearest.
constexpr unsigned kSseFlush = 0x8040;     // Flush-to-zero and denormals-are-zero.
constexpr std::uint16_t kX87Default = 0x037f;

void set_x87_control(std::uint16_t word) {
  // A flag that is still raised would fire as soon as its trap is on again.
  asm volatile("fnclex; fldcw %0" : : "m"(word));
}

}  // namespace

FloatMode::FloatMode(Denormals denormals) noexcept : control_(_mm_getcsr()) {
  _mm_setcsr((static_cast<unsigned>(control_) & ~kSseRounding) | kSseTrapsOff |
             (denormals == Denormals::kFlushed ? kSseFlush : 0));
  // Parts of the C library still use the x87 unit.
  std::uint16_t word = 0;
  asm volatile("fnstcw %0" : "=m"(word));
  second_register_ = word;
  if (word != kX87Default) set_x87_control(kX87Default);
}

FloatMode::~FloatMode() {
  _mm_setcsr(static_cast<unsigned>(control_));
  if (second_register_ != kX87Default) {
    set_x87_control(static_cast<std::uint16_t>(second_register_));
  }
}

#elif defined(__aarch64__)

namespace {

constexpr std::uint64_t kArmTraps = 0x9f00;
constexpr std::uint64_t kArmRounding = 0xc00000;  // Zero means to nearest.
constexpr std::uint64_t kArmFlush = 0x1000000;

}  // namespace

FloatMode::FloatMode(Denormals denormals) noexcept {
  asm volatile("mrs %0, fpcr; mrs %1, fpsr" : "=r"(control_), "=r"(second_register_));
  const std::uint64_t control =
      (control_ & ~(kArmTraps | kArmRounding)) | (denormals == Denormals::kFlushed ? kArmFlush : 0);
  asm volatile("msr fpcr, %0" : : "r"(control));
}

FloatMode::~FloatMode() {
  asm volatile("msr fpcr, %0; msr fpsr, %1" : : "r"(control_), "r"(second_register_));
}

#else

// Other processors keep their denormals.
FloatMode::FloatMode(Denormals /*denormals*/) noexcept
    : control_(static_cast<std::uint64_t>(fedisableexcept(FE_ALL_EXCEPT))),
      second_register_(static_cast<std::uint64_t>(std::fegetround())) {
  std::fesetround(FE_TONEAREST);
}

FloatMode::~FloatMode() {
  std::fesetround(static_cast<int>(second_register_));
  std::feclearexcept(static_cast<int>(control_));
  feenableexcept(static_cast<int>(control_));
}

#endif

}  // namespace kiln
