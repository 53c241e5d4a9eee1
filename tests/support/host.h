// The conditions that a host program may call Kiln under: a small stack, floating-point traps, and
// the child of a fork.
#pragma once

#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <cstdio>
#include <exception>
#include <functional>
#include <stdexcept>
#include <string>

#include "runtime/base/sanitizers.h"

namespace kiln::test {

// Calls `action` on a new thread with a stack of `kib` KiB, and throws what it throws. Sanitizers
// make frames larger, so under one the stack is too.
inline void on_stack_of(std::size_t kib, const std::function<void()>& action) {
  std::exception_ptr error;
  std::function<void()> guarded = [&] {
    try {
      action();
    } catch (...) {
      error = std::current_exception();
    }
  };
  // The stack is mapped here, since glibc would reuse a larger one that it has kept. No frame can
  // step over a guard this large.
  const std::size_t bytes = (kIsSanitized ? (4 * kib) - 32 : kib) << 10;
  const std::size_t guard = std::size_t{1} << 20;
  auto* memory = static_cast<char*>(
      mmap(nullptr, guard + bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(memory + guard, bytes, PROT_READ | PROT_WRITE);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  // ThreadSanitizer keeps nearly a megabyte of its own on each stack.
  if (!kHasThreadSanitizer) pthread_attr_setstack(&attributes, memory + guard, bytes);
  const auto start = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread;
  const bool started = pthread_create(&thread, &attributes, start, &guarded) == 0;
  if (started) pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  munmap(memory, guard + bytes);
  if (!started) throw std::runtime_error("no thread could be started with that stack");
  if (error) std::rethrow_exception(error);
}

// While it lives, these floating-point exceptions are fatal on this thread.
class FloatTraps {
 public:
  explicit FloatTraps(int exceptions = FE_ALL_EXCEPT) {
    std::feholdexcept(&before_);
    feenableexcept(exceptions);
  }
  FloatTraps(const FloatTraps&) = delete;
  FloatTraps& operator=(const FloatTraps&) = delete;
  ~FloatTraps() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_{};
};

// Forks, and says how the child ended: "true" or "false" as `action` returned, "threw", or "signal
// N". The alarm only turns a hang into a failure.
inline std::string in_child(const std::function<bool()>& action) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    try {
      _exit(action() ? 0 : 1);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s\n", error.what());
      _exit(2);
    }
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) != child) return "no child";
  if (WIFSIGNALED(status)) return "signal " + std::to_string(WTERMSIG(status));
  return WEXITSTATUS(status) == 0 ? "true" : WEXITSTATUS(status) == 1 ? "false" : "threw";
}

}  // namespace kiln::test
