#include "runtime/session/result_memory.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <functional>

#include "runtime/tensor/buffer.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

bool overlap(std::span<const std::byte> a, std::span<const std::byte> b) {
  const std::less<> before;
  return !a.empty() && !b.empty() && before(a.data(), b.data() + b.size()) &&
         before(b.data(), a.data() + a.size());
}

}  // namespace

ResultMemory::ResultMemory(const RunSignature& signature,
                           std::span<const std::span<std::byte>> blocks,
                           std::span<const Tensor> feeds)
    : signature_(signature), blocks_(blocks) {
  require(blocks.size() == signature.fetch_count(), "the step has ", signature.fetch_count(),
          " fetches, but got memory for ", blocks.size());
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    const Edge& fetch = signature.fetch(i);
    if (fetch.info().dtype == DType::kString) {
      fail("run_into cannot write '", printable(fetch.name()),
           "', which holds strings: call the step instead");
    }
    for (std::size_t other = 0; other < i; ++other) {
      require(!overlap(blocks[i], blocks[other]), "the memory for results ", other, " and ", i,
              " overlaps");
    }
    overlaps_feed_ |= std::ranges::any_of(feeds, [&](const Tensor& feed) {
      return overlap(blocks[i], {static_cast<const std::byte*>(feed.data()), feed.byte_size()});
    });
  }
}

void ResultMemory::check_size(std::size_t index, DType dtype, const Shape& shape) const {
  const std::size_t bytes = byte_size(dtype, shape);
  if (bytes <= blocks_[index].size()) return;
  const Edge& fetch = signature_.fetch(index);
  fail("the result '", printable(fetch.name()), "' is ", dtype, " ", shape, ", which takes ", bytes,
       " bytes, but the memory for it has ", blocks_[index].size(), ": ", fetch.node->describe());
}

void ResultMemory::check_sizes(const Plan& plan) const {
  for (std::size_t i = 0; i < blocks_.size(); ++i) {
    const TensorInfo& info = plan.result_port(i).info;
    if (has_static_shape(info)) check_size(i, info.dtype, info.shape);
  }
}

void ResultMemory::lend_to(const PlanInUse& plan) const {
  for (std::size_t i = 0; i < blocks_.size() && !overlaps_feed_; ++i) {
    const auto& [info, fills_slot, last_use, is_pooled] = plan.plan().result_port(i);
    if (!fills_slot || !is_pooled ||
        std::bit_cast<std::uintptr_t>(blocks_[i].data()) % size_of(info.dtype) != 0) {
      continue;
    }
    // As borrowed memory, it is written only by the kernels that the plan has put there.
    plan.frame().place_result(
        i, TensorAccess::over(Buffer::borrow(blocks_[i].data(), static_bytes(info)), info.dtype,
                              info.shape));
  }
}

bool ResultMemory::holds(std::size_t index, const Tensor& result) const {
  return index < blocks_.size() && result.data() == blocks_[index].data();
}

void ResultMemory::fill(std::span<const Tensor> results) const {
  for (std::size_t i = 0; i < blocks_.size(); ++i) {
    check_size(i, results[i].dtype(), results[i].shape());
  }
  for (std::size_t i = 0; i < blocks_.size(); ++i) {
    if (holds(i, results[i]) || results[i].byte_size() == 0) continue;
    std::memmove(blocks_[i].data(), results[i].data(), results[i].byte_size());
  }
}

}  // namespace kiln
