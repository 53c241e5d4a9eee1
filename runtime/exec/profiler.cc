#include "runtime/exec/profiler.h"

namespace kiln {

double Profiler::now_us() const {
  return std::chrono::duration<double, std::micro>(Clock::now() - start_).count() - overhead_us_;
}

std::size_t Profiler::entry_for(const KernelCall& call) {
  const std::size_t next = profile_.kernels.size();
  // A loop may run for millions of iterations, so the late ones share entries.
  if (depth_ > 0 && ++inner_entries_ > Profile::kMostInnerEntries) {
    const auto [entry, is_new] = shared_entries_.try_emplace({call.origin, call.op}, next);
    if (!is_new) return entry->second;
  }
  const Node* node = call.origin;
  profile_.kernels.push_back({.name = node != nullptr ? node->name : "",
                              .op = call.op->name,
                              .location = node != nullptr ? node->location() : Location(),
                              .depth = depth_,
                              .calls = 0});
  return next;
}

void Profiler::time(const KernelCall& call, RunContext& context) {
  const double begin = now_us();
  const std::size_t index = entry_for(call);
  const double siblings_us = std::exchange(inner_us_, 0);
  ++depth_;  // An exception ends the run and the profile, so nothing needs restoring then.
  overhead_us_ += now_us() - begin;
  call.kernel(context);
  const double took = now_us() - begin;
  --depth_;
  KernelTime& entry = profile_.kernels[index];
  if (entry.calls++ == 0) entry.start_us = begin;
  entry.duration_us += took - inner_us_;
  entry.inner_us += inner_us_;
  inner_us_ = siblings_us + took;
}

}  // namespace kiln
