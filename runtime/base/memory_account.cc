#include "runtime/base/memory_account.h"

#include <algorithm>

namespace kiln {

bool MemoryAccount::try_charge(MemoryKind kind, std::size_t bytes) noexcept {
  std::size_t before = total();
  do {
    if (before > limit_ || bytes > limit_ - before) return false;
  } while (!total_.compare_exchange_weak(before, before + bytes, std::memory_order_relaxed));
  reclassify(kind, bytes);
  return true;
}

void MemoryAccount::charge(MemoryKind kind, std::size_t bytes) noexcept {
  total_.fetch_add(bytes, std::memory_order_relaxed);
  reclassify(kind, bytes);
}

void MemoryAccount::release(MemoryKind kind, std::size_t bytes) noexcept {
  if (kind != MemoryKind::kWorking) {
    parts_[static_cast<int>(kind)].fetch_sub(bytes, std::memory_order_relaxed);
  }
  total_.fetch_sub(bytes, std::memory_order_relaxed);
}

void MemoryAccount::reclassify(MemoryKind kind, std::size_t bytes) noexcept {
  if (kind != MemoryKind::kWorking) {
    parts_[static_cast<int>(kind)].fetch_add(bytes, std::memory_order_relaxed);
  }
}

std::size_t MemoryAccount::working() const {
  std::size_t rest = total();
  for (const auto& part : parts_) rest -= std::min(rest, part.load(std::memory_order_relaxed));
  return rest;
}

void MemoryAccount::excuse_working_memory() noexcept {
  limit_ = given_limit_ + std::min(working(), SIZE_MAX - given_limit_);
}

Charge& Charge::operator=(Charge&& other) noexcept {
  Charge taken(std::move(other));
  std::swap(account_, taken.account_);
  std::swap(bytes_, taken.bytes_);
  std::swap(kind_, taken.kind_);
  return *this;
}

void Charge::add(Charge other) noexcept {
  if (other.bytes_ == 0) return;
  other.bytes_ += std::exchange(bytes_, 0);
  *this = std::move(other);
}

std::size_t Charge::detach(std::size_t bytes) noexcept {
  const std::size_t detached = std::min(bytes, bytes_);
  bytes_ -= detached;
  return detached;
}

}  // namespace kiln
