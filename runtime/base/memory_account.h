// Counting a session's memory against its limit.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace kiln {

// The parts of SessionMemory. A kShapeConstant was folded for one input shape, so it counts as a
// weight there, and against the bound on plans.
enum class MemoryKind : std::uint8_t { kWorking, kVariable, kWeight, kShapeConstant, kPlan };

// Memory is charged before it is allocated, and released once it is freed. Safe from any thread.
class MemoryAccount {
 public:
  explicit MemoryAccount(std::size_t limit) : given_limit_(limit), limit_(limit) {}

  std::size_t limit() const { return limit_; }
  std::size_t total() const { return total_.load(std::memory_order_relaxed); }
  // Not for kWorking, which is the rest of the total. That spares each run a second counter.
  std::size_t of(MemoryKind kind) const {
    return parts_[static_cast<int>(kind)].load(std::memory_order_relaxed);
  }
  std::size_t weights() const { return of(MemoryKind::kWeight) + of(MemoryKind::kShapeConstant); }
  std::size_t working() const;
  // What is left of the limit beside this many bytes.
  std::size_t room_beside(std::size_t bytes) const { return bytes < limit_ ? limit_ - bytes : 0; }

  // Returns false, having done nothing, if the total would pass the limit.
  bool try_charge(MemoryKind kind, std::size_t bytes) noexcept;
  // Charges even past the limit.
  void charge(MemoryKind kind, std::size_t bytes) noexcept;
  void release(MemoryKind kind, std::size_t bytes) noexcept;
  // Counts working memory as `kind` from now on.
  void reclassify(MemoryKind kind, std::size_t bytes) noexcept;
  // Raises the limit by the working memory that is charged now, which will never be released. Only
  // for the child of a fork, while it has one thread.
  void excuse_working_memory() noexcept;

 private:
  const std::size_t given_limit_;
  std::size_t limit_;
  std::atomic<std::size_t> total_ = 0;
  std::array<std::atomic<std::size_t>, static_cast<int>(MemoryKind::kPlan) + 1> parts_{};
};

// Bytes that have been charged, and are released when this is destroyed.
class Charge {
 public:
  Charge() = default;
  Charge(MemoryAccount& account, MemoryKind kind, std::size_t bytes)
      : account_(&account), bytes_(bytes), kind_(kind) {}
  Charge(Charge&& other) noexcept
      : account_(other.account_), bytes_(std::exchange(other.bytes_, 0)), kind_(other.kind_) {}
  Charge& operator=(Charge&& other) noexcept;
  ~Charge() {
    if (bytes_ != 0) account_->release(kind_, bytes_);
  }

  std::size_t bytes() const { return bytes_; }
  // Takes on `other`'s bytes, which are of the same account and kind.
  void add(Charge other) noexcept;
  // Leaves up to `bytes` of the charge for the caller to release, and returns how many.
  std::size_t detach(std::size_t bytes) noexcept;

 private:
  MemoryAccount* account_ = nullptr;
  std::size_t bytes_ = 0;
  MemoryKind kind_ = MemoryKind::kWorking;
};

}  // namespace kiln
