#include "runtime/exec/past_limit.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <vector>

#include "runtime/base/check.h"
#include "runtime/base/hash_table.h"
#include "runtime/exec/frame_context.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/tensor_access.h"
#include "runtime/tensor/tensor_list.h"

namespace kiln {
namespace {

constexpr std::size_t kLinesInRefusal = 5;

std::string of_node(const Node* origin) {
  return origin != nullptr ? " of " + origin->describe() : "";
}

std::string no_room_for(const MemoryAccount& memory, std::size_t bytes) {
  return cat("a tensor of ", format_bytes(bytes), " beside the ", format_bytes(memory.total()),
             " in use is past the session's memory limit of ", format_bytes(memory.limit()));
}

[[noreturn]] void refuse_plan(const Plan& plan, const MemoryAccount& memory, std::size_t held,
                              bool is_exact) {
  std::string message =
      cat("The run needs ", format_bytes(plan.peak_bytes), " beside the ", format_bytes(held),
          " in use, which is past the session's memory limit of ", format_bytes(memory.limit()),
          ". The least limit that would do is ", is_exact ? "" : "more than ",
          plan.peak_bytes + std::max(held, plan.held_bytes), " bytes",
          plan.recomputed.kernels > 0 ? ", with tensors computed again" : "",
          ". The largest tensors at its peak:");
  for (const PeakTensor& tensor : plan.peak_tensors | std::views::take(kLinesInRefusal)) {
    message += cat(
        "\n  ", format_bytes(tensor.bytes), "  ",
        tensor.dtype == DType::kInvalid ? "working memory" : cat(tensor.dtype, " ", tensor.shape),
        of_node(tensor.origin));
  }
  throw ResourceExhaustedError(message);
}

const Node* running_node(const FrameContext& context) {
  const Node* node = context.call() != nullptr ? context.call()->origin : nullptr;
  // A subgraph's first and last steps are its caller's.
  return node == nullptr && context.caller() != nullptr ? running_node(*context.caller()) : node;
}

// What the frames of a run hold, by the node that it comes from.
class Holdings {
 public:
  explicit Holdings(const RunState& run) {
    std::vector<const FrameContext*> contexts;
    for (const FrameContext* next = run.running; next != nullptr; next = next->caller()) {
      contexts.push_back(next);
    }
    // A tensor that a subgraph shares with its caller counts where it was made. Its own count
    // together, as the branch's or the loop's.
    for (const FrameContext* context : contexts | std::views::reverse) {
      const FrameContext* caller = context->caller();
      context->frame().for_each_tensor([&](const Node* origin, const Tensor& tensor) {
        add(caller != nullptr ? running_node(*caller) : origin, tensor);
      });
      const Plan& plan = context->frame().plan();
      if (plan.arena_bytes == 0 || plan.peak_tensors.empty()) continue;
      lines_.push_back({plan.arena_bytes, "an arena, with tensors", plan.peak_tensors[0].origin});
    }
    // The rest is in the hands of the kernel that is running.
    std::size_t rest = run.memory.working();
    rest -= std::min(rest, run.reserved.bytes());
    for (const Line& line : lines_) rest -= std::min(rest, line.bytes);
    if (rest > 0) lines_.push_back({rest, "inputs and working memory", running_node(*run.running)});
    std::ranges::stable_sort(lines_, std::greater(), &Line::bytes);
  }

  std::string largest() const {
    std::string text;
    for (const Line& line : lines_ | std::views::take(kLinesInRefusal)) {
      text += cat("\n  ", format_bytes(line.bytes), "  ", line.what, of_node(line.origin));
    }
    return text;
  }

 private:
  struct Line {
    std::size_t bytes = 0;
    const char* what = nullptr;
    const Node* origin = nullptr;
  };

  void add(const Node* origin, const Tensor& tensor) {
    std::size_t bytes = 0;
    for (std::vector<const Tensor*> pending = {&tensor}; !pending.empty();) {
      const Tensor& next = *pending.back();
      pending.pop_back();
      if (!next.has_value() || !seen_.insert(TensorAccess::buffer(next)).second) continue;
      bytes += TensorAccess::buffer(next)->footprint();
      const TensorList* list = list_in(next);
      if (list == nullptr) continue;
      bytes += TensorList::block_bytes();
      for (const Tensor& slot : list->slots()) pending.push_back(&slot);
    }
    if (bytes == 0) return;
    const auto [place, is_new] = places_.try_emplace(origin, lines_.size());
    if (is_new) lines_.push_back({0, "tensors", origin});
    lines_[place->second].bytes += bytes;
  }

  std::vector<Line> lines_;
  HashMap<const Node*, std::size_t> places_;
  HashSet<const Buffer*> seen_;
};

}  // namespace

void check_memory(const Plan& plan, const MemoryAccount& memory, std::size_t held) {
  if (plan.peak_bytes > memory.room_beside(held)) [[unlikely]] {
    refuse_plan(plan, memory, held, plan.peak_is_exact);
  }
}

void check_nested_memory(const Plan& plan, const MemoryAccount& memory) {
  const std::size_t held = memory.of(MemoryKind::kVariable);
  if (plan.peak_bytes > memory.room_beside(held)) [[unlikely]] {
    refuse_plan(plan, memory, held, /*is_exact=*/false);
  }
}

void throw_past_limit(const MemoryAccount& memory, std::size_t bytes) {
  throw ResourceExhaustedError(no_room_for(memory, bytes));
}

void refuse_in_run(const RunState& run, std::size_t bytes) {
  // Other lanes are changing what the run holds.
  if (run.running == nullptr || run.whole_run != nullptr) throw_past_limit(run.memory, bytes);
  throw ResourceExhaustedError(
      cat(no_room_for(run.memory, bytes), ". The run holds:", Holdings(run).largest()));
}

}  // namespace kiln
