// The compiler's unwinder interprets a table for each frame, and a whole stack costs twice as much
// as adding a node. But on x86-64 each return address lies in a slot on the stack, and a loop meets
// the same addresses in the same slots again and again. So what the unwinder finds about a frame is
// kept, and a stack of known frames is walked without it.
#include "runtime/base/call_stack.h"

#include <unwind.h>

#include <array>
#include <optional>
#include <span>

#include "runtime/base/mutex.h"

namespace kiln {
namespace {

#ifdef __x86_64__
constexpr bool kCanWalkSlots = true;
#else
constexpr bool kCanWalkSlots = false;
#endif
constexpr int kFramePointerRegister = 6;  // DWARF's number for rbp.
constexpr int kSavedRegisters = 6;        // A function pushes at most these as it begins.
constexpr std::uintptr_t kWordBytes = sizeof(std::uintptr_t);

// A sanitizer would object to reading another function's frame.
__attribute__((no_sanitize("address", "thread"))) std::uintptr_t stack_word_at(
    std::uintptr_t address) {
  return *reinterpret_cast<const std::uintptr_t*>(address);  // NOLINT(performance-no-int-to-ptr)
}

// A function in the middle of a call.
struct StackFrame {
  std::uintptr_t address = 0;        // Where the call returns to.
  std::uintptr_t slot = 0;           // Where that address is on the stack.
  std::uintptr_t frame_pointer = 0;  // The register, which most functions use for something else.
};

// How to get from a frame to its caller's.
struct FrameLink {
  std::uintptr_t address = 0;
  std::uintptr_t slot = 0;
  std::uintptr_t next_slot = 0;  // 0 in the outermost frame.
  std::uint8_t saved_at = 0;     // The caller's frame pointer is this many words below; 0 if kept.
  // Then the frame's size may vary, and the link holds only if that points just below `next_slot`.
  bool uses_frame_pointer = false;
};

// It forgets links when it is crowded, and allocates nothing.
class FrameLinks {
 public:
  // The slot must match too, so that a walk reads only where this stack is known to reach.
  FrameLink* find(std::uintptr_t address, std::uintptr_t slot) {
    for (FrameLink& link : set_of(address, slot)) {
      if (link.address == address && link.slot == slot) return &link;
    }
    return nullptr;
  }
  void add(const FrameLink& link) {
    if (FrameLink* old = find(link.address, link.slot)) {
      *old = link;
    } else {
      Set& set = set_of(link.address, link.slot);
      set = {link, set[0], set[1], set[2]};
    }
  }

 private:
  using Set = std::array<FrameLink, 4>;
  static constexpr int kSetBits = 9;

  Set& set_of(std::uint64_t address, std::uint64_t slot) {
    constexpr std::uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
    return sets_[((address ^ slot) * kGoldenRatio) >> (64 - kSetBits)];
  }

  std::array<Set, 1 << kSetBits> sets_{};
};

// It is only ever tried, so it needs no ForkHook: a child that finds it locked uses the unwinder.
constinit Mutex frame_links_mutex;
constinit FrameLinks frame_links ABSL_GUARDED_BY(frame_links_mutex);

// False if it meets a frame that is not known.
bool walk_known_frames(std::uintptr_t slot, std::uintptr_t frame_pointer,
                       std::vector<std::uintptr_t>& stack) {
  if (!kCanWalkSlots || !frame_links_mutex.try_lock()) return false;
  const MutexLock lock(frame_links_mutex, std::adopt_lock);
  while (slot != 0 && stack.size() < kDeepestCallStack) {
    const FrameLink* link = frame_links.find(stack_word_at(slot), slot);
    if (link == nullptr) return false;
    if (link->uses_frame_pointer && frame_pointer + kWordBytes != link->next_slot) return false;
    stack.push_back(link->address);
    slot = link->next_slot;
    if (link->saved_at != 0) frame_pointer = stack_word_at(slot - (link->saved_at * kWordBytes));
  }
  return true;
}

struct Unwinding {
  std::uintptr_t first_address = 0;  // The frames before it are this file's.
  std::size_t count = 0;
  // One more than is kept, since a frame's link needs the next.
  std::array<StackFrame, kDeepestCallStack + 1> frames{};
};

_Unwind_Reason_Code note_frame(_Unwind_Context* context, void* argument) {
  auto& unwinding = *static_cast<Unwinding*>(argument);
  const std::uintptr_t address = _Unwind_GetIP(context);
  if (address == 0) return _URC_END_OF_STACK;
  if (unwinding.count == 0 && address != unwinding.first_address) return _URC_NO_REASON;
  unwinding.frames[unwinding.count++] = {
      address, _Unwind_GetCFA(context) - kWordBytes,
      kCanWalkSlots ? _Unwind_GetGR(context, kFramePointerRegister) : 0};
  return unwinding.count < unwinding.frames.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
}

// None for a frame that is not laid out in the usual way, such as a signal handler's.
std::optional<FrameLink> link_between(const StackFrame& frame, const StackFrame& next) {
  if (next.slot <= frame.slot || stack_word_at(next.slot) != next.address) return std::nullopt;
  FrameLink link{frame.address, frame.slot, next.slot};
  const std::uintptr_t above_pointer = frame.frame_pointer + kWordBytes;
  link.uses_frame_pointer = above_pointer == next.slot;
  // A function that realigns the stack may keep its frame pointer under a copy of the address.
  if (frame.frame_pointer > frame.slot && above_pointer < next.slot &&
      stack_word_at(above_pointer) == next.address) {
    return std::nullopt;
  }
  if (next.frame_pointer == frame.frame_pointer) return link;
  for (link.saved_at = 1; link.saved_at <= kSavedRegisters; ++link.saved_at) {
    if (stack_word_at(next.slot - (link.saved_at * kWordBytes)) == next.frame_pointer) return link;
  }
  return std::nullopt;
}

void remember_frames(std::span<const StackFrame> frames) {
  if (!kCanWalkSlots || frames.empty() || !frame_links_mutex.try_lock()) return;
  const MutexLock lock(frame_links_mutex, std::adopt_lock);
  for (std::size_t i = 0; i + 1 < frames.size(); ++i) {
    const std::optional<FrameLink> link = link_between(frames[i], frames[i + 1]);
    if (!link) return;
    frame_links.add(*link);
  }
  if (frames.size() <= kDeepestCallStack)
    frame_links.add({frames.back().address, frames.back().slot});
}

}  // namespace

[[gnu::noinline]] std::vector<std::uintptr_t> capture_call_stack() {
  std::vector<std::uintptr_t> stack;
  stack.reserve(kDeepestCallStack);
  const auto frame = reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  if (walk_known_frames(frame + kWordBytes, stack_word_at(frame), stack)) return stack;

  Unwinding unwinding{.first_address =
                          reinterpret_cast<std::uintptr_t>(__builtin_return_address(0))};
  _Unwind_Backtrace(note_frame, &unwinding);
  remember_frames({unwinding.frames.data(), unwinding.count});
  stack.clear();
  for (std::size_t i = 0; i < unwinding.count && i < kDeepestCallStack; ++i) {
    stack.push_back(unwinding.frames[i].address);
  }
  return stack;
}

}  // namespace kiln
