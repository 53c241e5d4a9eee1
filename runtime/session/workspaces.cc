#include "runtime/session/workspaces.h"

#include <algorithm>
#include <utility>

#include "runtime/base/machine_cores.h"
#include "runtime/base/pages.h"

namespace kiln {
namespace {

// Many small runs can pass while another thread is merely between two of its own.
constexpr std::size_t kLargeArenaBytes = std::size_t{64} << 10;
constexpr auto kLongestSpareTime = std::chrono::seconds(1);

}  // namespace

Workspace::~Workspace() {
  give_up_arena();
  pool->clear();  // A result that the caller still holds keeps the pool alive.
}

void Workspace::allocate_arena(std::size_t bytes, Charge charge) {
  arena_ = Buffer::allocate(bytes);
  charge_ = std::move(charge);
}

void Workspace::free_arena() noexcept {
  arena_ = {};
  charge_ = {};
}

void Workspace::give_up_arena() noexcept {
  discard_pages(arena(), arena_bytes());
  free_arena();
}

WorkspaceInUse IdleWorkspaces::take(const std::shared_ptr<MemoryAccount>& memory) {
  WorkspaceInUse taken;
  if (idle_.empty()) {
    if (cores_ == 0 && runs_begun_ > runs_) cores_ = std::max(machine_cores(), 2);
    taken.emplace_back(memory);
  } else {
    taken.splice(taken.end(), idle_, idle_.begin());
  }
  ++runs_begun_;
  return taken;
}

void IdleWorkspaces::put_back(WorkspaceInUse& workspace) noexcept {
  Workspace& used = workspace.front();
  idle_.splice(idle_.begin(), workspace);
  used.last_run_ = ++runs_;
  if (++used.runs_ == kPatience) {
    if (used.arena_bytes() > std::max(kLargeArenaBytes, 2 * used.most_needed_))
      used.give_up_arena();
    used.runs_ = 0;
    used.most_needed_ = 0;
  }
  if (idle_.size() == 1 && runs_begun_ == runs_) return;
  used.last_time_ = std::chrono::steady_clock::now();
  const auto is_stale = [&](const Workspace& spare) {
    return used.last_time_ - spare.last_time_ > kLongestSpareTime ||
           (runs_ - spare.last_run_ > kPatience && spare.arena_bytes() > kLargeArenaBytes);
  };
  while (is_stale(idle_.back())) idle_.pop_back();
}

void IdleWorkspaces::shrink_to(std::size_t steps) noexcept {
  while (idle_.size() > std::max({cores_, steps, std::size_t{1}})) idle_.pop_back();
}

bool IdleWorkspaces::clear() noexcept {
  const bool had_any = !idle_.empty();
  idle_.clear();
  return had_any;
}

}  // namespace kiln
