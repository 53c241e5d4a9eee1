// A session's variables, and how runs take turns with them.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "runtime/base/fork.h"
#include "runtime/base/hash_table.h"
#include "runtime/exec/plan.h"
#include "runtime/exec/run_state.h"

namespace kiln {

// A run pins the buffers that it reads by sharing them, so a later write makes a new one. A run
// that writes waits for its turn, and commits all its new values at once. If nobody shares a buffer
// it is lent to that run to update in place, and readers of it wait for the commit. Safe from any
// thread.
class VariableStore {
 public:
  struct Cell {
    Tensor value;
    bool lent = false;
  };

  // One run's use of the variables, from pinning to commit.
  class Lease {
   public:
    // Waits if it must, and puts each variable's value at its place in `inputs`. Unless it
    // `borrows`, the run updates copies, and so changes nothing before it commits.
    Lease(VariableStore& store, std::span<const VariableUse> uses, std::span<Cell* const> cells,
          std::span<Tensor> inputs, const RunState& state, bool borrows);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();

    // False if a variable is not as the plan assumed. Nothing was pinned then.
    bool valid() const { return valid_; }
    // Takes the new values from their places in `results`.
    void commit(std::span<Tensor> results) noexcept;

   private:
    void end(std::span<Tensor> results) noexcept;

    VariableStore& store_;
    std::span<const VariableUse> uses_;
    std::span<Cell* const> cells_;
    bool has_turn_ = false;
    bool valid_ = true;
  };

  // A cell keeps its address for as long as the store lives.
  Cell* cell_of(const Node* variable);
  // Nothing if it is uninitialized.
  std::optional<Shape> shape_of(const Node* variable);
  // Without a value if it is uninitialized.
  Tensor read(const Node* variable, const RunState& state);
  // Calls `action` between two runs that write. Only it may read a cell, or call set().
  void between_writes(const RunState& state, FunctionRef<void()> action);
  void set(Cell& cell, Tensor value) noexcept;

  std::size_t bytes() const { return bytes_.load(std::memory_order_relaxed); }
  void clear() noexcept;

 private:
  using Lock = std::unique_lock<std::mutex>;

  void wait(Lock& lock, const RunState& state, FunctionRef<bool()> until);
  void wait_until_returned(Lock& lock, const RunState& state, std::span<Cell* const> cells);
  void take_turn(Lock& lock, const RunState& state, const void* ticket);
  void end_turn(const void* ticket) noexcept;
  void at_fork(ForkHook::Moment moment) noexcept;

  std::mutex mutex_;
  std::condition_variable changed_;
  HashMap<const Node*, Cell> cells_;
  std::vector<const void*> writers_;  // In the order they came; the first has the turn.
  int waiting_readers_ = 0;
  std::thread::id borrower_;  // The thread whose run has been lent buffers, if any.
  std::atomic<std::size_t> bytes_ = 0;
  ForkHook fork_hook_{ForkHook::Rank::kVariables,
                      [this](ForkHook::Moment moment) { at_fork(moment); }};
};

// Whether a fork has interrupted an update in place, which leaves the variable without a value.
bool fork_has_lost_variables();

}  // namespace kiln
