#include "runtime/session/variable_store.h"

#include <algorithm>

#include "runtime/tensor/buffer.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

// A cancellation wakes nobody, so a waiting run looks for one this often.
constexpr auto kPollingInterval = std::chrono::milliseconds(5);

// Written only in a new child, which has one thread.
constinit bool variables_were_lost = false;

bool is_as_assumed(const VariableUse& use, const Tensor& value) {
  return !value.has_value() || value.shape() == use.shape;
}

}  // namespace

VariableStore::Lease::Lease(VariableStore& store, std::span<const VariableUse> uses,
                            std::span<Cell* const> cells, std::span<Tensor> inputs,
                            const RunState& state, bool borrows)
    : store_(store), uses_(uses), cells_(cells) {
  if (uses.empty()) return;
  Lock lock(store.mutex_);
  if (std::any_of(uses.begin(), uses.end(),
                  [](const VariableUse& use) { return use.result >= 0; })) {
    store.take_turn(lock, state, this);
    has_turn_ = true;
  } else {
    store.wait_until_returned(lock, state, cells);
  }
  for (std::size_t i = 0; i < uses.size(); ++i)
    valid_ = valid_ && is_as_assumed(uses[i], cells[i]->value);
  for (std::size_t i = 0; i < uses.size() && valid_; ++i) {
    Cell& cell = *cells[i];
    Buffer* buffer = TensorAccess::buffer(cell.value);
    // A reader that is still waiting from the last turn must not be kept out again.
    if (borrows && uses[i].updated_in_place && buffer != nullptr && buffer->is_unique() &&
        store.waiting_readers_ == 0) {
      cell.lent = true;
      store.borrower_ = std::this_thread::get_id();
      buffer->allow_update_of(uses[i].node);
    }
    inputs[uses[i].input] = cell.value;
  }
}

VariableStore::Lease::~Lease() { end({}); }

void VariableStore::Lease::commit(std::span<Tensor> results) noexcept { end(results); }

void VariableStore::Lease::end(std::span<Tensor> results) noexcept {
  if (!std::exchange(has_turn_, false)) return;
  const Lock lock(store_.mutex_);
  for (std::size_t i = 0; i < uses_.size(); ++i) {
    Cell& cell = *cells_[i];
    if (std::exchange(cell.lent, false)) TensorAccess::buffer(cell.value)->allow_update_of(nullptr);
    if (uses_[i].result >= 0 && !results.empty())
      store_.set(cell, std::move(results[uses_[i].result]));
  }
  store_.borrower_ = {};
  store_.end_turn(this);
}

void VariableStore::wait(Lock& lock, const RunState& state, FunctionRef<bool()> until) {
  while (!until()) {
    state.check_stop();
    changed_.wait_for(lock, kPollingInterval);
  }
}

void VariableStore::wait_until_returned(Lock& lock, const RunState& state,
                                        std::span<Cell* const> cells) {
  ++waiting_readers_;
  try {
    wait(lock, state, [&] {
      return std::none_of(cells.begin(), cells.end(), [](const Cell* cell) { return cell->lent; });
    });
  } catch (...) {
    --waiting_readers_;
    throw;
  }
  --waiting_readers_;
}

void VariableStore::take_turn(Lock& lock, const RunState& state, const void* ticket) {
  writers_.push_back(ticket);
  try {
    wait(lock, state, [&] { return writers_.front() == ticket; });
  } catch (...) {
    end_turn(ticket);
    throw;
  }
}

void VariableStore::end_turn(const void* ticket) noexcept {
  std::erase(writers_, ticket);
  changed_.notify_all();
}

void VariableStore::at_fork(ForkHook::Moment moment) noexcept {
  if (moment == ForkHook::Moment::kBefore) {
    // The child needs whole values, so the fork waits for them as a reader does.
    Lock lock(mutex_);
    ++waiting_readers_;
    changed_.wait_until(lock, std::chrono::steady_clock::now() + kForkPatience, [this] {
      return borrower_ == std::thread::id() || borrower_ == std::this_thread::get_id();
    });
    --waiting_readers_;
    lock.release();
    return;
  }
  if (moment == ForkHook::Moment::kInChild) {
    abandon(changed_, waiting_readers_, borrower_);
    writers_.clear();
    for (auto& [variable, cell] : cells_) {
      if (!cell.lent) continue;
      bytes_ -= cell.value.byte_size();
      abandon(cell);
      variables_were_lost = true;
    }
  }
  mutex_.unlock();
}

bool fork_has_lost_variables() { return variables_were_lost; }

VariableStore::Cell* VariableStore::cell_of(const Node* variable) {
  const Lock lock(mutex_);
  return &cells_[variable];
}

std::optional<Shape> VariableStore::shape_of(const Node* variable) {
  const Lock lock(mutex_);
  const Tensor& value = cells_[variable].value;
  return value.has_value() ? std::optional(value.shape()) : std::nullopt;
}

Tensor VariableStore::read(const Node* variable, const RunState& state) {
  Lock lock(mutex_);
  Cell* cell = &cells_[variable];
  wait_until_returned(lock, state, {&cell, 1});
  return cell->value;
}

void VariableStore::between_writes(const RunState& state, FunctionRef<void()> action) {
  Lock lock(mutex_);
  take_turn(lock, state, &lock);
  end_turn(&lock);  // The lock itself keeps the next writer out.
  action();
}

void VariableStore::set(Cell& cell, Tensor value) noexcept {
  bytes_ += value.byte_size();
  bytes_ -= cell.value.byte_size();
  cell.value = std::move(value);
}

void VariableStore::clear() noexcept {
  const Lock lock(mutex_);
  for (auto& [variable, cell] : cells_) set(cell, {});
}

}  // namespace kiln
