// Tensors that are live together never share memory. The checker knows nothing of how the planner
// finds lifetimes or places: it plays a plan through, noting whose bytes lie where.
#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <numeric>

#include "runtime/plan/preparation.h"
#include "tests/runtime/plan/planned.h"
#include "tests/runtime/plan/random_graph.h"

namespace kiln::test {
namespace {

struct Bytes {
  Address start;
  std::size_t count = 0;

  bool overlaps(const Bytes& other) const {
    return start.base == other.start.base && count > 0 && other.count > 0 &&
           start.offset < other.start.offset + other.count &&
           other.start.offset < start.offset + count;
  }
  bool lies_in(const Bytes& other) const {
    return start.base == other.start.base && other.start.offset <= start.offset &&
           start.offset + count <= other.start.offset + other.count;
  }
};

class Checker {
 public:
  Checker(Program& program, const Plan& plan) : program_(program), plan_(plan) {}

  // What is wrong, or nothing.
  std::string first_fault() {
    auto call = plan_.calls.begin();
    for (const Instr* instr : program_.order()) {
      const Preparation preparation = prepare(*instr, program_.environment());
      for (const Preparation::View& view : preparation.views) {
        viewed_[instr->outputs[view.output]] = owner_of(instr->inputs[view.input]);
      }
      if (!preparation.kernel && instr != &program_.end()) continue;
      while (!call->kernel && call + 1 != plan_.calls.end()) ++call;
      if (call->op != instr->op) return "the plan does not follow the program";
      if (const char* fault = play(*instr, preparation, *call++)) {
        return cat(instr->op->name, " ", fault);
      }
    }
    return "";
  }

 private:
  const Value* owner_of(const Value* value) const {
    const auto found = viewed_.find(value);
    return found != viewed_.end() ? found->second : value;
  }

  const char* play(const Instr& instr, const Preparation& preparation, const KernelCall& call) {
    const Address* address = &plan_.addresses[call.first_address];
    std::vector<Bytes> reads;
    for (const Value* input : instr.inputs) {
      const Bytes& read = reads.emplace_back(Bytes{*address++, static_bytes(input->info())});
      const Value* owner = owner_of(input);
      if (owner->producer == nullptr || read.count == 0) continue;
      const auto intact = intact_.find(owner);
      if (intact == intact_.end()) return "reads a tensor that was overwritten";
      if (!read.lies_in(intact->second)) return "reads a tensor where it was not written";
    }
    std::vector<std::pair<const Value*, Bytes>> writes = {
        {nullptr, {{kArenaBase, call.scratch_offset}, preparation.scratch_bytes}}};
    for (const Value* output : instr.outputs) {
      const Bytes bytes{*address++, static_bytes(output->info())};
      if (!viewed_.contains(output)) writes.emplace_back(output, bytes);
    }
    for (const auto& [output, write] : writes) {
      if (const char* fault = check_write(output, write, reads, preparation)) return fault;
      const auto touches = [&write](const auto& other) { return write.overlaps(other.second); };
      if (std::ranges::count_if(writes, touches) > 1) return "writes two things to one place";
      std::erase_if(intact_, touches);
      if (output != nullptr) intact_[output] = write;
    }
    return nullptr;
  }

  const char* check_write(const Value* output, const Bytes& write, const std::vector<Bytes>& reads,
                          const Preparation& preparation) const {
    if (write.count == 0) return nullptr;
    if (write.start.base > plan_.slot_count) return "writes a constant";
    if (write.start.base == kArenaBase && !write.lies_in({{}, plan_.arena_bytes})) {
      return "writes past the arena";
    }
    for (int i = 0; i < std::ssize(reads); ++i) {
      if (!write.overlaps(reads[i])) continue;
      const bool allowed =
          output != nullptr &&
          std::ranges::count(preparation.in_place, Preparation::InPlace{output->index, i}) > 0;
      if (!allowed || !write.lies_in(reads[i]) || !reads[i].lies_in(write)) {
        return "writes over its own input";
      }
    }
    return nullptr;
  }

  Program& program_;
  const Plan& plan_;
  std::map<const Value*, const Value*> viewed_;
  std::map<const Value*, Bytes> intact_;
};

Planned plan_of(const RandomGraph& example, Optimizations optimizations) {
  return {example.input, example.feed.shape(), example.fetches, example.targets, optimizations};
}

std::string first_fault(Compilation& compilation) {
  return Checker(compilation.program, compilation.plan).first_fault();
}

TEST(Plans, NeverOverlapLiveTensors) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    const RandomGraph example(seed);
    for (const Optimizations optimizations :
         {Optimizations(), Optimizations{.fuse = false}, Optimizations{.schedule = false}}) {
      ASSERT_EQ(first_fault(plan_of(example, optimizations).run()), "") << "seed " << seed;
    }
  }
}

// Past some thousands of tensors, the planner places them in another way.
TEST(Plans, OfLargeGraphsNeverOverlapLiveTensors) {
  for (const unsigned seed : {1U, 2U}) {
    const RandomGraph example(seed, DType::kFloat32, 5000);
    EXPECT_EQ(first_fault(plan_of(example, {.fuse = false}).run()), "");
  }
}

// The most bytes that the final storages and the scratch memory take at once.
std::size_t real_peak(const Compilation& compilation) {
  const std::vector<Instr*>& order = compilation.program.order();
  std::size_t peak = 0;
  for (std::uint32_t at = 0; at < order.size(); ++at) {
    std::size_t live = compilation.preparations[order[at]->id].scratch_bytes;
    for (const Storage& storage : compilation.storage->storages()) {
      using enum Storage::Kind;
      const bool is_allocated =
          storage.kind == kArena || storage.kind == kPooled || storage.kind == kMade;
      if (is_allocated && storage.first <= at && at <= storage.last) live += storage.bytes;
    }
    peak = std::max(peak, live);
  }
  return peak;
}

TEST(Plans, TakeTheMemoryThatTheSchedulerExpects) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    const RandomGraph example(seed);
    Planned planned = plan_of(example, {.fuse = seed % 2 == 0, .run_side_by_side = false});
    const Compilation& done = planned.run();
    const StorageMap storage(done.program, done.preparations);
    const Dependencies model(done.program, done.preparations, storage, {});
    std::vector<std::uint32_t> order(model.size());
    std::iota(order.begin(), order.end(), 0);
    EXPECT_EQ(model.usage_of(order).peak, real_peak(done)) << "seed " << seed;
  }
}

TEST(Plans, ThatDoOverlapAreCaught) {
  const RandomGraph example(1);
  Planned planned = plan_of(example, {});
  Compilation& compilation = planned.run();
  for (Address& address : compilation.plan.addresses) {
    if (address.base == kArenaBase) address.offset /= 2;
  }
  EXPECT_THAT(first_fault(compilation), testing::ContainsRegex("writes|overwritten"));
}

}  // namespace
}  // namespace kiln::test
