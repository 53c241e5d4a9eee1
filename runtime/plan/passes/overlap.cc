// Finds instructions that can run side by side, and that are too small to be worth sharing among
// the threads one by one: the two directions of a recurrent layer, or the towers of a small block.
//
// It goes back from an instruction that joins several results, and follows each result's strand
// until two strands meet. That stretch of the order is a window, and its strands are dealt into one
// lane for each thread:
//
//   %1 = Relu(%0)                          the strands meet here, so the window begins after it
//   %2 = Conv2D(%1, a)        lane 0
//   %3 = Conv2D(%2, b)        lane 0
//   %4 = MaxPool(%1)          lane 1
//   %5 = ConcatV2(%3, %4)                  the join
//
// All that a window makes is live at once, so it is taken only if that adds little to the plan, and
// the plan is far from the memory limit. Then the memory is laid out again. Each kernel computes
// what it would have, so the results are the same to the bit. runtime/exec/lanes.h runs the lanes.
#include <algorithm>
#include <numeric>
#include <optional>

#include "runtime/exec/thread_pool.h"
#include "runtime/graph/region.h"
#include "runtime/plan/passes/lane_times.h"
#include "runtime/plan/passes/passes.h"

namespace kiln {
namespace {

constexpr std::uint32_t kLongestWindow = 256;
// The searches together look at each instruction at most this often, on average.
constexpr std::size_t kLooksPerInstr = 8;
// Side by side, a window must take at most this share of its time.
constexpr double kMostTimeLeft = 0.8;
// What a window may make: this much, or half of the arena.
constexpr std::size_t kFewBytes = std::size_t{512} << 10;
constexpr std::size_t kRoomPerPlannedByte = 16;

// A gradient's tapes may replay their loop when they are read, which only the run's thread may do.
bool may_read_tapes(const Program& program) {
  const auto is_list = [](const ProgramInput& input) { return input.value->info().is_list(); };
  const auto is_taped = [](const Instr* instr) {
    return instr->op->traits.has_regions && instr->attrs->has(TapedEdges::kAttr);
  };
  return std::ranges::any_of(program.inputs(), is_list) ||
         std::ranges::any_of(program.order(), is_taped);
}

class WindowFinder {
 public:
  explicit WindowFinder(const Compilation& compilation)
      : compilation_(compilation),
        order_(compilation.program.order()),
        most_bytes_(std::max(kFewBytes, compilation.plan.arena_bytes / 2)),
        looks_left_(kLooksPerInstr * order_.size()) {}

  std::vector<LaneWindow> find_all() {
    std::vector<LaneWindow> windows;
    for (auto join = static_cast<std::uint32_t>(order_.size() - 1); join > 1 && looks_left_ > 0;) {
      std::optional<LaneWindow> window =
          is_join(*order_[join]) ? window_before(join) : std::nullopt;
      // The instruction after a window is in none, since it lets go of what the lanes have shared.
      join = std::max(window ? window->begin : join, 1U) - 1;
      if (window) windows.push_back(*std::move(window));
    }
    std::ranges::reverse(windows);
    return windows;
  }

 private:
  static constexpr int kNoStrand = -1;
  static constexpr int kSeveralStrands = -2;

  // The strand that reads a value, in the search from `join`.
  struct Reader {
    std::uint32_t join = 0;
    int strand = kNoStrand;
  };

  static int merged(int a, int b) {
    return a == kNoStrand || a == b ? b : b == kNoStrand ? a : kSeveralStrands;
  }

  static bool is_join(const Instr& instr) {
    return std::ranges::count_if(instr.inputs,
                                 [](const Value* input) { return input->producer != nullptr; }) > 1;
  }

  int reader_of(const Value* value, std::uint32_t join) const {
    return readers_[value->id].join == join ? readers_[value->id].strand : kNoStrand;
  }

  // The strand of each instruction before the join, from the last to the first.
  std::vector<int> find_strands(std::uint32_t join, int& strand_count) {
    readers_.resize(compilation_.program.value_count());
    std::vector<int> strands;
    for (std::uint32_t at = join; at-- > 0 && strands.size() < kLongestWindow && looks_left_ > 0;
         --looks_left_) {
      int strand = kNoStrand;
      for (const Value* output : order_[at]->outputs)
        strand = merged(strand, reader_of(output, join));
      if (strand == kSeveralStrands || order_[at]->inputs.size() > kLongestWindow) break;
      if (strand == kNoStrand && order_[at]->op != &barrier_op()) strand = strand_count++;
      for (const Value* input : order_[at]->inputs) {
        readers_[input->id] = {join, merged(reader_of(input, join), strand)};
      }
      strands.push_back(strand);
    }
    return strands;
  }

  const std::optional<LaneTime>& time_of(const Instr& instr) {
    const auto [entry, is_new] = times_.try_emplace(&instr);
    if (is_new) entry->second = time_in_lane(compilation_, instr);
    return entry->second;
  }

  std::size_t bytes_made_by(const Instr& instr) const {
    std::size_t bytes = compilation_.preparations[instr.id].scratch_bytes;
    for (const Value* output : instr.outputs) {
      const Storage& storage = compilation_.storage->first_storage_of(output);
      if (storage.value == output && storage.kind != Storage::Kind::kMerged) bytes += storage.bytes;
    }
    return bytes;
  }

  std::optional<LaneWindow> window_before(std::uint32_t join) {
    int strand_count = 0;
    std::vector<int> strands = find_strands(join, strand_count);
    if (strand_count < 2) return std::nullopt;
    std::vector<double> loads(strand_count);
    double in_order = 0;
    std::size_t bytes = 0;
    for (std::size_t back = 0; back < strands.size(); ++back) {
      const Instr& instr = *order_[join - 1 - back];
      const std::optional<LaneTime>& time = time_of(instr);
      bytes += bytes_made_by(instr);
      if (!time || bytes > most_bytes_) {
        strands.resize(back);
      } else if (strands[back] != kNoStrand) {
        loads[strands[back]] += time->alone;
        in_order += time->shared;
      }
    }
    // The longest strand first, each to the lane that has least so far.
    std::vector<int> by_load(strand_count);
    std::iota(by_load.begin(), by_load.end(), 0);
    std::ranges::stable_sort(by_load, std::greater(), [&](int strand) { return loads[strand]; });
    const auto busy = std::ranges::count_if(loads, [](double load) { return load > 0; });
    std::vector<double> lanes(
        std::clamp<std::int64_t>(busy, 1, compilation_.program.environment().threads.size()));
    std::vector<std::uint32_t> lane_of(strand_count);
    for (const int strand : by_load) {
      const auto least = std::ranges::min_element(lanes);
      *least += loads[strand];
      lane_of[strand] = static_cast<std::uint32_t>(least - lanes.begin());
    }
    if (std::ranges::max(lanes) + kHandOffCycles > kMostTimeLeft * in_order) return std::nullopt;
    LaneWindow window = {.begin = join - static_cast<std::uint32_t>(strands.size()),
                         .end = join,
                         .lane_count = static_cast<std::uint32_t>(lanes.size())};
    for (auto strand = strands.rbegin(); strand != strands.rend(); ++strand) {
      window.lanes.push_back(*strand != kNoStrand ? lane_of[*strand] : 0);
    }
    return window;
  }

  const Compilation& compilation_;
  const std::vector<Instr*>& order_;
  const std::size_t most_bytes_;
  std::size_t looks_left_;
  std::vector<Reader> readers_;  // By Value::id.
  HashMap<const Instr*, std::optional<LaneTime>> times_;
};

}  // namespace

void passes::overlap(Compilation& compilation) {
  const PlanEnvironment& environment = compilation.program.environment();
  const Plan& plan = compilation.plan;
  const std::size_t room = environment.memory.room_beside(
      std::max(plan.held_bytes, environment.memory.of(MemoryKind::kVariable)));
  if (environment.threads.size() == 1 || plan.recomputed.kernels > 0 ||
      plan.peak_bytes + kFewBytes > room / kRoomPerPlannedByte ||
      may_read_tapes(compilation.program)) {
    return;
  }
  compilation.windows = WindowFinder(compilation).find_all();
  if (compilation.windows.empty()) return;
  compilation.offsets.clear();
  assign_storage(compilation);
  place(compilation);
  measure_peak(compilation);
}

}  // namespace kiln
