#include "runtime/graph/info_table.h"

#include <absl/types/span.h>

#include <tuple>

#include "runtime/tensor/buffer.h"

namespace kiln {

std::size_t InfoTable::Hash::operator()(const TensorInfo* info) const {
  const auto dims = absl::MakeConstSpan(info->shape.begin(), info->shape.end());
  const auto parts =
      std::make_tuple(info->dtype, dims, info->value.get(), info->partial_ints.get());
  return absl::Hash<decltype(parts)>()(parts);
}

bool InfoTable::Equal::operator()(const TensorInfo* a, const TensorInfo* b) const {
  return a->dtype == b->dtype && a->kind == b->kind && a->shape == b->shape &&
         a->value == b->value && a->partial_ints == b->partial_ints;
}

const TensorInfo* InfoTable::intern(const TensorInfo& info, std::size_t& bytes) {
  if (const auto found = index_.find(&info); found != index_.end()) return *found;
  constexpr std::size_t kIndexOverhead = 56;
  bytes += sizeof(TensorInfo) + kIndexOverhead;
  if (info.value) bytes += heap_bytes(sizeof(Tensor) + 16);
  if (info.partial_ints) {
    bytes += 64 + (info.partial_ints->size() * sizeof(PartialInts::value_type));
  }
  return *index_.insert(&infos_.emplace_back(info)).first;
}

void InfoTable::truncate(std::size_t size) noexcept {
  for (; infos_.size() > size; infos_.pop_back()) index_.erase(&infos_.back());
}

}  // namespace kiln
