#include "runtime/graph/info_table.h"

#include <absl/hash/hash.h>
#include <absl/types/span.h>

#include "runtime/base/flat_table.h"
#include "runtime/tensor/buffer.h"

namespace kiln {

InfoTable::Entry::Entry(const TensorInfo& indexed)
    : info(&indexed),
      hash(absl::HashOf(indexed.dtype,
                        absl::MakeConstSpan(indexed.shape.begin(), indexed.shape.end()),
                        indexed.value.get(), indexed.partial_ints.get())) {}

bool InfoTable::Entry::operator==(const Entry& other) const {
  return hash == other.hash && info->dtype == other.info->dtype && info->kind == other.info->kind &&
         info->shape == other.info->shape && info->value == other.info->value &&
         info->partial_ints == other.info->partial_ints;
}

const TensorInfo* InfoTable::intern(const TensorInfo& info, std::size_t& bytes) {
  Entry entry(info);
  if (const auto found = index_.find(entry); found != index_.end()) return found->info;
  constexpr std::size_t kIndexOverhead = 56;
  bytes += sizeof(TensorInfo) + kIndexOverhead;
  if (info.value) bytes += heap_bytes(sizeof(Tensor) + 16);
  if (info.partial_ints) {
    bytes += 64 + (info.partial_ints->size() * sizeof(PartialInts::value_type));
  }
  make_room_for_one(index_);
  entry.info = &infos_.emplace_back(info);
  index_.insert(entry);
  return entry.info;
}

void InfoTable::truncate(std::size_t size) noexcept {
  for (; infos_.size() > size; infos_.pop_back()) index_.erase(Entry(infos_.back()));
}

}  // namespace kiln
