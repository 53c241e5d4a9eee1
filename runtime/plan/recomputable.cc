#include "runtime/plan/recomputable.h"

#include <algorithm>
#include <limits>

#include "runtime/graph/needed_nodes.h"
#include "runtime/graph/region.h"
#include "runtime/plan/preparation.h"
#include "runtime/tensor/buffer.h"

namespace kiln {
namespace {

using Pairs = std::vector<std::pair<std::uint32_t, std::uint32_t>>;

constexpr std::uint32_t kAlways = std::numeric_limits<std::uint32_t>::max();
// A product does about this many operations in the time that an elementwise kernel takes for a
// byte, and in the time that it takes to call a kernel.
constexpr double kWorkPerByte = 4;
constexpr double kWorkPerCall = 2000;
// The smallest buffers, such as a normalization's statistics, are kept if they are of any use. All
// of them together take at most one part in this many of the largest use of memory.
constexpr std::size_t kPeakPerSmallByte = 128;
// A buffer that cannot be computed again may stay for this many positions after its last reader.
// A dropout's mask, for one, may be read just before what was made from it is needed.
constexpr std::uint32_t kMostOverstay = 16;

bool is_in_arena(const Storage& storage) {
  return storage.kind == Storage::Kind::kArena && !storage.escapes;
}

// Whether it is a branch that writes no variable.
bool is_reading_branch(const Instr& instr) {
  return instr.op->traits.has_regions && updated_inputs(instr).empty() &&
         !regions_of(*instr.op, *instr.attrs)[0]->is_condition;
}

// For want of its plans, each node of the longest branch counts as a pass over all its tensors.
std::size_t passes_of_branch(const Instr& instr) {
  std::size_t most = 1;
  for (const auto& region : regions_of(*instr.op, *instr.attrs)) {
    most = std::max(most, region->nodes.size());
  }
  return most;
}

// Which buffers are freed when the plan drops them. A branch lets go of its inputs when it ends,
// but a list, a loop, a variable or the caller may hold on to what it takes.
std::vector<bool> find_taking_part(const std::vector<Instr*>& order, const StorageMap& map) {
  std::vector<bool> takes_part(map.storages().size());
  for (const Instr* instr : order) {
    const bool is_branch = is_reading_branch(*instr);
    for (const Value* output : instr->outputs) {
      const Storage& storage = map.storages()[map.storage_of(output)];
      if (storage.value != output || output->dtype() == DType::kString) continue;
      takes_part[map.storage_of(output)] =
          storage.kind == Storage::Kind::kArena || (is_branch && expected_bytes(storage) > 0);
    }
    if (is_branch) continue;
    for (int i = 0; i < std::ssize(instr->inputs); ++i) {
      if ((instr == order.back() || is_taken_as_tensor(*instr, i)) &&
          map.fills_storage(instr->inputs[i])) {
        takes_part[map.storage_of(instr->inputs[i])] = false;
      }
    }
  }
  return takes_part;
}

// Whether running the instruction twice gives the same results, and changes nothing else.
bool is_pure(const Instr& instr, const Preparation& preparation) {
  return !instr.op->traits.stateful && !instr.deferred && instr.op != &barrier_op() &&
         !preparation.sets_own_outputs && updated_inputs(instr).empty() &&
         std::ranges::all_of(instr.outputs,
                             [&](const Value* output) { return output->producer == &instr; });
}

// Whether all the instruction's outputs are views of one input, and its other inputs are constants.
bool only_views(const Instr& instr, const Preparation& preparation) {
  if (preparation.kernel || preparation.views.size() != instr.outputs.size()) return false;
  const Value* whole = instr.inputs[preparation.views.front().input];
  return is_pure(instr, preparation) && whole->constant() == nullptr &&
         std::ranges::all_of(instr.inputs, [&](const Value* input) {
           return input == whole || input->constant() != nullptr;
         });
}

// The size up to which a buffer counts as small.
std::size_t small_size(const StorageMap& map, const std::vector<bool>& takes_part) {
  std::vector<std::size_t> sizes;
  for (std::size_t buffer = 0; buffer < takes_part.size(); ++buffer) {
    if (takes_part[buffer]) sizes.push_back(expected_bytes(map.storages()[buffer]));
  }
  const std::size_t peak =
      most_live_bytes(map, [&](std::uint32_t buffer) { return takes_part[buffer]; });
  std::ranges::sort(sizes);
  std::size_t total = 0;
  for (const std::size_t size : sizes) {
    total += size;
    if (total > peak / kPeakPerSmallByte) return size - 1;
  }
  return 0;
}

class Analysis {
 public:
  Analysis(const Program& program, const Preparations& preparations, const StorageMap& map,
           Recomputable& result)
      : order_(program.order()),
        preparations_(preparations),
        map_(map),
        storages_(map.storages()),
        result_(result),
        takes_part_(find_taking_part(order_, map)),
        small_size_(small_size(map, takes_part_)),
        must_stay_(storages_.size()),
        is_taken_by_branch_(storages_.size()),
        there_until_(storages_.size(), kAlways) {}

  void run() {
    result_.buffers.resize(storages_.size());
    result_.steps.resize(order_.size());
    for (std::uint32_t at = 0; at < order_.size(); ++at) add_step(at);
    result_.readers = Lists(storages_.size(), reads_);
    result_.inputs = result_.readers.inverse(order_.size());
    result_.outputs = Lists(order_.size(), outputs_);
    result_.overwritable = Lists(order_.size(), overwrites_);
    for (std::uint32_t at = 0; at < order_.size(); ++at) set_deadlines(at);
    result_.most_in_slots = most_live_bytes(map_, [&](std::uint32_t buffer) {
      return takes_part_[buffer] && !is_in_arena(storages_[buffer]);
    });
  }

 private:
  void add_step(std::uint32_t at) {
    const Instr& instr = *order_[at];
    const Preparation& preparation = preparations_[instr.id];
    if (only_views(instr, preparation)) return;
    for (const Preparation::View& view : preparation.views) {
      must_stay_[map_.storage_of(instr.inputs[view.input])] = true;
    }
    const bool is_branch = is_reading_branch(instr);
    std::size_t traffic = 0;
    for (int i = 0; i < std::ssize(instr.inputs); ++i) {
      const std::uint32_t buffer = map_.storage_of(instr.inputs[i]);
      traffic += static_bytes(instr.inputs[i]->info());
      if (takes_part_[buffer]) reads_.emplace_back(buffer, at);
      // Reading it after it is updated or handed on would force a copy. That is worth it only for a
      // small variable, such as a moving average that a branch takes and the forward pass updates.
      const Storage& storage = storages_[buffer];
      const bool is_small_variable = storage.kind == Storage::Kind::kGiven &&
                                     is_taken_by_branch_[buffer] && storage.bytes <= small_size_;
      if (is_taken_as_tensor(instr, i) && is_branch) {
        is_taken_by_branch_[buffer] = true;
      } else if (is_taken_as_tensor(instr, i) && !is_small_variable) {
        there_until_[buffer] = storage.last;
      }
    }
    for (const Value* output : instr.outputs) {
      const std::uint32_t buffer = map_.storage_of(output);
      if (storages_[buffer].value != output || !takes_part_[buffer]) continue;
      const std::size_t bytes = expected_bytes(storages_[buffer]);
      traffic += bytes;
      result_.buffers[buffer] = {.bytes = align_up(bytes), .maker = at};
      outputs_.emplace_back(at, buffer);
    }
    std::vector<std::uint32_t> overwritable;
    for (const Preparation::InPlace pair : preparation.in_place) {
      if (map_.can_overwrite(instr, pair)) {
        overwritable.push_back(map_.storage_of(instr.inputs[pair.input]));
      }
    }
    std::ranges::sort(overwritable);
    for (const std::uint32_t buffer : overwritable) overwrites_.emplace_back(at, buffer);
    if (is_branch) traffic *= passes_of_branch(instr);
    const double arithmetic = is_pure(instr, preparation) ? cost_of(instr) : 0;
    result_.steps[at] = {
        .work = arithmetic + (kWorkPerByte * static_cast<double>(traffic)) + kWorkPerCall,
        .scratch = align_up(preparation.scratch_bytes)};
  }

  // The last position at which the instruction can run again.
  std::uint32_t deadline_of(const Instr& instr) const {
    const bool is_pure_branch = is_reading_branch(instr) && !has_effects_or_draws(*instr.origin);
    // A branch may also give tensors of unknown size. Their later readers take those of the repeat.
    const auto can_be_made_again = [&](const Value* output) {
      const std::uint32_t buffer = map_.storage_of(output);
      return storages_[buffer].value == output && (takes_part_[buffer] || is_pure_branch) &&
             !must_stay_[buffer];
    };
    if (!(is_pure_branch || is_pure(instr, preparations_[instr.id])) ||
        !std::ranges::all_of(instr.outputs, can_be_made_again)) {
      return 0;
    }
    std::uint32_t deadline = kAlways;
    for (const Value* input : instr.inputs) {
      deadline = std::min(deadline, there_until_[map_.storage_of(input)]);
    }
    return deadline;
  }

  // The reader that the buffer waits longest for.
  std::uint32_t end_of_longest_wait(std::uint32_t buffer) const {
    std::uint32_t previous = result_.buffers[buffer].maker;
    std::uint32_t longest = 0;
    std::uint32_t end = previous;
    for (const std::uint32_t reader : result_.readers[buffer]) {
      if (reader - previous > longest) {
        longest = reader - previous;
        end = reader;
      }
      previous = reader;
    }
    return end;
  }

  void set_deadlines(std::uint32_t at) {
    const Instr& instr = *order_[at];
    const Preparation& preparation = preparations_[instr.id];
    if (only_views(instr, preparation)) {
      result_.steps[at].is_movable_view = takes_part_[map_.storage_of(instr.outputs[0])];
      return;
    }
    const std::uint32_t deadline = deadline_of(instr);
    for (const Value* output : instr.outputs) {
      const std::uint32_t buffer = map_.storage_of(output);
      const Storage& storage = storages_[buffer];
      if (storage.value != output) continue;
      if (!takes_part_[buffer]) {
        there_until_[buffer] = storage.last;
        continue;
      }
      if (expected_bytes(storage) <= small_size_) continue;
      const auto readers = result_.readers[buffer];
      const std::uint32_t last = readers.empty() ? at : readers.back();
      if (deadline != 0 && deadline >= end_of_longest_wait(buffer)) {
        result_.buffers[buffer].deadline = deadline;
        there_until_[buffer] = std::max(last, deadline);
      } else {
        there_until_[buffer] = last + std::min(kMostOverstay, (last - at) / 4);
      }
    }
  }

  const std::vector<Instr*>& order_;
  const Preparations& preparations_;
  const StorageMap& map_;
  const std::vector<Storage>& storages_;
  Recomputable& result_;
  const std::vector<bool> takes_part_;
  const std::size_t small_size_;
  std::vector<bool> must_stay_;  // Whether a view of it comes from a kernel that does more.
  std::vector<bool> is_taken_by_branch_;
  // The last position at which a recomputation can read it, be it kept or itself computed again.
  std::vector<std::uint32_t> there_until_;
  Pairs reads_;
  Pairs outputs_;
  Pairs overwrites_;
};

}  // namespace

std::size_t expected_bytes(const Storage& storage) {
  const TensorInfo& info = storage.value->info();
  if (!info.is_list() || info.dtype == DType::kVariant) return storage.bytes;
  return static_bytes({.dtype = info.dtype, .shape = info.shape});
}

std::size_t most_live_bytes(const StorageMap& map, FunctionRef<bool(std::uint32_t)> counts) {
  std::vector<std::int64_t> change;
  for (std::uint32_t buffer = 0; buffer < map.storages().size(); ++buffer) {
    if (!counts(buffer)) continue;
    const Storage& storage = map.storages()[buffer];
    if (change.size() < storage.last + 2) change.resize(storage.last + 2);
    const auto bytes = static_cast<std::int64_t>(expected_bytes(storage));
    change[storage.first] += bytes;
    change[storage.last + 1] -= bytes;
  }
  std::int64_t live = 0;
  std::int64_t most = 0;
  for (const std::int64_t bytes : change) most = std::max(most, live += bytes);
  return static_cast<std::size_t>(most);
}

Recomputable::Recomputable(const Program& program, const Preparations& preparations,
                           const StorageMap& storage) {
  Analysis(program, preparations, storage, *this).run();
}

}  // namespace kiln
