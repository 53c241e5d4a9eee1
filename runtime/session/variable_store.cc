#include "runtime/session/variable_store.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "runtime/graph/tables.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/buffer_pool.h"
#include "runtime/tensor/strings.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

// A cancellation wakes nobody, so a waiting run looks for one this often.
constexpr auto kPollingInterval = std::chrono::milliseconds(5);

bool is_as_assumed(const VariableUse& use, const Tensor& value) {
  return !value.has_value() || value.shape() == use.shape;
}

}  // namespace

VariableStore::Transaction::Transaction(VariableStore& store, std::span<const VariableUse> uses,
                                        std::span<Cell* const> cells, std::span<Tensor> inputs,
                                        const RunState& state, bool may_update_in_place)
    : store_(store), uses_(uses), cells_(cells) {
  if (!uses.empty()) begin(inputs, state, may_update_in_place);
}

void VariableStore::Transaction::begin(std::span<Tensor> inputs, const RunState& state,
                                       bool may_update_in_place) {
  const MutexLock lock(store_.mutex_);
  if (std::any_of(uses_.begin(), uses_.end(),
                  [](const VariableUse& use) { return use.result >= 0; })) {
    store_.take_turn(this, state);
    has_turn_ = true;
  } else {
    store_.wait_for_updates(cells_, state);
  }
  for (std::size_t i = 0; i < uses_.size(); ++i) {
    valid_ = valid_ && is_as_assumed(uses_[i], cells_[i]->value_);
  }
  if (!valid_) return;
  // A reader that is still waiting for the last update would be kept out again by this one.
  const bool in_place = may_update_in_place && store_.waiting_readers_ == 0;
  for (std::size_t i = 0; i < uses_.size(); ++i) {
    Cell& cell = *cells_[i];
    Buffer* buffer = TensorAccess::buffer(cell.value_);
    if (in_place && uses_[i].updated_in_place && buffer != nullptr && buffer->is_unique()) {
      cell.being_updated_ = true;
      store_.updating_thread_ = std::this_thread::get_id();
      buffer->allow_update_of(uses_[i].node);
    }
    inputs[uses_[i].input] = cell.value_;
  }
}

void VariableStore::Transaction::end(std::span<Tensor> results) noexcept {
  if (!std::exchange(has_turn_, false)) return;
  const MutexLock lock(store_.mutex_);
  for (std::size_t i = 0; i < uses_.size(); ++i) {
    Cell& cell = *cells_[i];
    if (std::exchange(cell.being_updated_, false)) {
      TensorAccess::buffer(cell.value_)->allow_update_of(nullptr);
    }
    if (uses_[i].result >= 0 && !results.empty()) {
      store_.set(cell, std::move(results[uses_[i].result]));
    }
  }
  store_.updating_thread_ = {};
  store_.end_turn(this);
}

void VariableStore::wait_for_change(const RunState& state) {
  state.check_stop();
  const Blocked blocked(state.arbiter);
  changed_.wait_until(mutex_, std::chrono::steady_clock::now() + kPollingInterval);
}

void VariableStore::wait_for_updates(std::span<Cell* const> cells, const RunState& state) {
  const auto being_updated = [](const Cell* cell) { return cell->being_updated_; };
  ++waiting_readers_;
  try {
    while (std::any_of(cells.begin(), cells.end(), being_updated)) wait_for_change(state);
  } catch (...) {
    --waiting_readers_;
    throw;
  }
  --waiting_readers_;
}

void VariableStore::take_turn(const void* writer, const RunState& state) {
  writers_.push_back(writer);
  try {
    while (writers_.front() != writer) wait_for_change(state);
  } catch (...) {
    end_turn(writer);
    throw;
  }
}

void VariableStore::end_turn(const void* writer) noexcept {
  std::erase(writers_, writer);
  changed_.notify_all();
}

void VariableStore::wait_for_writers(const RunState& state) {
  take_turn(&state, state);
  end_turn(&state);
}

void VariableStore::at_fork(ForkHook::Moment moment) noexcept {
  if (moment == ForkHook::Moment::kBefore) {
    mutex_.lock();
    wait_before_fork();
    return;
  }
  if (moment == ForkHook::Moment::kInChild) forget_runs_of_parent();
  mutex_.unlock();
}

// The child needs whole values, so the fork waits for another thread's update as a reader does.
void VariableStore::wait_before_fork() noexcept {
  const auto deadline = std::chrono::steady_clock::now() + kForkPatience;
  ++waiting_readers_;
  while (updating_thread_ != std::thread::id() && updating_thread_ != std::this_thread::get_id()) {
    if (!changed_.wait_until(mutex_, deadline)) break;
  }
  --waiting_readers_;
}

// A variable that was still being updated holds half of each value, so it becomes uninitialized.
void VariableStore::forget_runs_of_parent() noexcept {
  leak_and_reset(changed_, waiting_readers_, updating_thread_);
  writers_.clear();
  for (auto& [variable, cell] : cells_) {
    if (!cell.being_updated_) continue;
    memory_.release(MemoryKind::kVariable, bytes_held(cell.value_));
    leak_and_reset(cell);
    note_variables_lost_in_fork();
  }
}

// A node of a scratch that has ended may have had this address, so the serial number counts too.
VariableStore::Cell& VariableStore::find_or_add(const Node* variable) {
  Cell& cell = cells_[variable];
  if (cell.serial_ != variable->serial) {
    set(cell, is_table(*variable) ? empty_table() : Tensor());
    cell.serial_ = variable->serial;
  }
  return cell;
}

VariableStore::Cell* VariableStore::cell_of(const Node* variable) {
  const MutexLock lock(mutex_);
  return &find_or_add(variable);
}

std::optional<Shape> VariableStore::shape_of(const Node* variable) {
  const MutexLock lock(mutex_);
  const Tensor& value = find_or_add(variable).value_;
  return value.has_value() ? std::optional(value.shape()) : std::nullopt;
}

Tensor VariableStore::read(const Node* variable, const RunState& state) {
  const MutexLock lock(mutex_);
  Cell* cell = &find_or_add(variable);
  wait_for_updates({&cell, 1}, state);
  return cell->value_;
}

void VariableStore::make_copies_early(std::span<const VariableUse> uses,
                                      std::span<Cell* const> cells, std::size_t room,
                                      const RunState& state) {
  if (std::ranges::none_of(uses, &VariableUse::updated_in_place)) return;
  const MutexLock lock(mutex_);
  wait_for_writers(state);
  const auto will_be_copied = [&](std::size_t i, const Tensor& value) {
    return uses[i].updated_in_place && value.has_value() &&
           !TensorAccess::buffer(value)->is_unique();
  };
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < uses.size(); ++i) {
    const Tensor& value = cells[i]->value_;
    if (!will_be_copied(i, value)) continue;
    bytes += BufferPool::footprint_for(bytes_held(value));
  }
  for (std::size_t i = 0; i < uses.size() && bytes > room; ++i) {
    if (will_be_copied(i, cells[i]->value_)) set(*cells[i], TensorAccess::copy(cells[i]->value_));
  }
}

std::vector<Tensor> VariableStore::read_all(std::span<const Node* const> variables,
                                            const RunState& state, FunctionRef<void()> also) {
  std::vector<Tensor> values;
  values.reserve(variables.size());
  const MutexLock lock(mutex_);
  wait_for_writers(state);
  for (const Node* variable : variables) values.push_back(find_or_add(variable).value_);
  also();
  return values;
}

void VariableStore::write_all(std::span<Cell* const> cells, std::span<const Tensor> values,
                              const RunState& state, FunctionRef<void()> also) {
  const MutexLock lock(mutex_);
  wait_for_writers(state);
  for (std::size_t i = 0; i < cells.size(); ++i) set(*cells[i], values[i]);
  also();
}

void VariableStore::set(Cell& cell, Tensor value) noexcept {
  const std::size_t before = bytes_held(cell.value_);
  const std::size_t after = bytes_held(value);
  if (after > before) memory_.charge(MemoryKind::kVariable, after - before);
  if (after < before) memory_.release(MemoryKind::kVariable, before - after);
  cell.value_ = std::move(value);
}

void VariableStore::clear() noexcept {
  const MutexLock lock(mutex_);
  for (auto& [variable, cell] : cells_) set(cell, {});
}

}  // namespace kiln
