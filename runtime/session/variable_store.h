// A session's variables, and how concurrent runs share them.
//
// A run that only reads takes a reference to each variable's buffer, and so keeps the values that
// it started with. Runs that write take turns, in the order they came, and each commits all its new
// values at once. A writer updates a buffer in place if nothing else refers to it, and readers of
// that variable then wait for the commit. Otherwise it writes a new buffer, and nobody waits.
//
// For example, while a training step updates `w` in place, a run that reads `w` waits and sees the
// new value. Had the reader started first, it would go on with the old buffer, and the training
// step would fill a new one.
#pragma once

#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "runtime/base/fork.h"
#include "runtime/base/hash_table.h"
#include "runtime/exec/plan.h"
#include "runtime/exec/run_state.h"

namespace kiln {

// One variable's place in a store. The store's mutex guards its members.
class VariableCell {
  friend class VariableStore;

  Tensor value_;
  std::uint64_t serial_ = 0;    // Of its node.
  bool being_updated_ = false;  // In place, by the writer whose turn it is.
};

// Safe from any thread. A wait ends with an exception if `state` says that the run must stop.
class VariableStore {
 public:
  using Cell = VariableCell;

  // One run's use of the variables, from taking their values to committing new ones.
  class Transaction {
   public:
    // Waits if it must, and puts each variable's value at its place in `inputs`. Without
    // `may_update_in_place`, the run updates copies, and so changes nothing before it commits.
    Transaction(VariableStore& store, std::span<const VariableUse> uses,
                std::span<Cell* const> cells, std::span<Tensor> inputs, const RunState& state,
                bool may_update_in_place);
    Transaction(const Transaction&) = delete;
    Transaction& operator=(const Transaction&) = delete;
    ~Transaction() { end({}); }

    // False if a variable's shape is not the one that the plan assumed. `inputs` is unchanged then.
    bool valid() const { return valid_; }
    // Takes the new values from their places in `results`.
    void commit(std::span<Tensor> results) noexcept { end(results); }

   private:
    // Apart from the constructor, because Clang does not check the locking in constructors.
    void begin(std::span<Tensor> inputs, const RunState& state, bool may_update_in_place)
        ABSL_LOCKS_EXCLUDED(store_.mutex_);
    void end(std::span<Tensor> results) noexcept ABSL_LOCKS_EXCLUDED(store_.mutex_);

    VariableStore& store_;
    std::span<const VariableUse> uses_;
    std::span<Cell* const> cells_;
    bool has_turn_ = false;
    bool valid_ = true;
  };

  explicit VariableStore(MemoryAccount& memory) : memory_(memory) {}

  // A cell keeps its address for as long as the store lives.
  Cell* cell_of(const Node* variable) ABSL_LOCKS_EXCLUDED(mutex_);
  // Nothing if the variable is uninitialized.
  std::optional<Shape> shape_of(const Node* variable) ABSL_LOCKS_EXCLUDED(mutex_);
  // An empty Tensor if the variable is uninitialized.
  Tensor read(const Node* variable, const RunState& state) ABSL_LOCKS_EXCLUDED(mutex_);

  // An update copies a value that something else holds too, as slots hold the same zeros at first,
  // and the run then has both until it commits. If those copies would take more than `room`, this
  // makes them now, one at a time, each in place of the old value.
  void make_copies_early(std::span<const VariableUse> uses, std::span<Cell* const> cells,
                         std::size_t room, const RunState& state) ABSL_LOCKS_EXCLUDED(mutex_);

  // These read or set several variables between two runs that write. They call `also` at the same
  // point, for state that must agree with the variables; it must not use the store.
  std::vector<Tensor> read_all(std::span<const Node* const> variables, const RunState& state,
                               FunctionRef<void()> also) ABSL_LOCKS_EXCLUDED(mutex_);
  void write_all(std::span<Cell* const> cells, std::span<const Tensor> values,
                 const RunState& state, FunctionRef<void()> also) ABSL_LOCKS_EXCLUDED(mutex_);

  void clear() noexcept ABSL_LOCKS_EXCLUDED(mutex_);

 private:
  Cell& find_or_add(const Node* variable) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void set(Cell& cell, Tensor value) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void wait_for_change(const RunState& state) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void wait_for_updates(std::span<Cell* const> cells, const RunState& state)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // `writer` is any address that tells this writer from the others.
  void take_turn(const void* writer, const RunState& state) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void end_turn(const void* writer) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  // Returns when no run is writing. None can start until the mutex is unlocked.
  void wait_for_writers(const RunState& state) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  // One call locks the mutex and the next unlocks it, which Clang's analysis cannot follow.
  void at_fork(ForkHook::Moment moment) noexcept ABSL_NO_THREAD_SAFETY_ANALYSIS;
  void wait_before_fork() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void forget_runs_of_parent() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  MemoryAccount& memory_;
  Mutex mutex_;
  ConditionVariable changed_;
  HashMap<const Node*, Cell> cells_ ABSL_GUARDED_BY(mutex_);
  std::vector<const void*> writers_
      ABSL_GUARDED_BY(mutex_);  // In the order they came; the first has the turn.
  int waiting_readers_ ABSL_GUARDED_BY(mutex_) = 0;
  std::thread::id updating_thread_
      ABSL_GUARDED_BY(mutex_);  // Whose run updates in place, if any does.
  ForkHook fork_hook_{ForkHook::Rank::kVariables,
                      [this](ForkHook::Moment moment) { at_fork(moment); }};
};

}  // namespace kiln
