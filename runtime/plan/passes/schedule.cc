#include "runtime/plan/passes/schedule.h"

#include <algorithm>
#include <set>

#include "runtime/base/hash_table.h"
#include "runtime/op/key.h"
#include "runtime/plan/passes/defer.h"
#include "runtime/plan/passes/dependencies.h"
#include "runtime/plan/passes/low_memory_order.h"

namespace kiln {
namespace {

// A wide sum, while its terms wait to be scheduled one by one.
struct Accumulation {
  Instr* whole = nullptr;  // Now only waits for the terms.
  const OpDef* op = nullptr;
  Value* total = nullptr;
};

// Takes one term of a sum. It has no result, so the scheduler runs it as soon as the term exists.
const OpDef& term_op() {
  static const OpDef* const op = new OpDef{.name = "_Term", .inputs = {input("T")}};
  return *op;
}

class Accumulations {
 public:
  explicit Accumulations(Program& program) : program_(program) {
    for (Instr* instr : program.order()) {
      if (instr->op->traits.accumulates && instr->inputs.size() > 2 &&
          static_bytes(instr->outputs.front()->info) >= kSmallTensorBytes / 4) {
        split(*instr);
      }
    }
    if (!sums_.empty()) program.sort();
  }

  // Chains the terms in the order that they were given.
  void join() {
    if (sums_.empty()) return;
    std::erase_if(program_.order(), [&](Instr* instr) {
      if (instr->op != &term_op()) return false;
      Accumulation& sum = sums_[sum_of_.at(instr)];
      instr->op = sum.op;
      if (sum.total == nullptr) {
        sum.total = instr->inputs.front();
        return true;
      }
      instr->inputs.insert(instr->inputs.begin(), sum.total);
      sum.total->consumers.push_back(instr);
      sum.total = instr->outputs.front();
      sum.total->info = sum.whole->outputs.front()->info;
      return false;
    });
    for (const Accumulation& sum : sums_) {
      sum.whole->op = &alias_op();
      sum.whole->inputs = {sum.total};
    }
  }

 private:
  void split(Instr& whole) {
    for (Value* input : std::exchange(whole.inputs, {})) {
      Instr& term = program_.append(term_op(), whole.attrs, {input}, {}, whole.origin, {});
      whole.after.push_back(term.outputs.front());
      sum_of_[&term] = sums_.size();
    }
    sums_.push_back({&whole, std::exchange(whole.op, &barrier_op())});
  }

  Program& program_;
  std::vector<Accumulation> sums_;
  HashMap<Instr*, std::size_t> sum_of_;
};

// (reader, update) pairs, for every other reader of what an instruction updates in place.
std::vector<std::pair<std::uint32_t, std::uint32_t>> readers_of_updated(
    const std::vector<Instr*>& order, const Dependencies& graph) {
  std::vector<std::pair<std::uint32_t, std::uint32_t>> pairs;
  for (std::uint32_t at = 0; at < order.size(); ++at) {
    const Instr& instr = *order[at];
    for (const int input : inputs_changed_in_place(instr)) {
      for (const std::uint32_t reader : graph.readers[graph.buffer_of[instr.inputs[input]->id]]) {
        if (reader != at) pairs.emplace_back(reader, at);
      }
    }
  }
  return pairs;
}

// Adds a control edge from each reader to the update, except where that would make a cycle. There
// the buffer is still shared when the update runs, so the executor copies it.
void put_readers_before_updates(Program& program) {
  const std::vector<Instr*> order = program.order();
  if (std::all_of(order.begin(), order.end(),
                  [](const Instr* instr) { return inputs_changed_in_place(*instr).empty(); })) {
    return;
  }
  const Dependencies graph(program);
  const Lists updates_after(order.size(), readers_of_updated(order, graph));
  std::vector<std::size_t> needs(order.size());
  std::vector<std::size_t> wishes(order.size());
  std::vector<std::uint32_t> ready;
  std::set<std::uint32_t> held_back;
  for (std::uint32_t at = 0; at < order.size(); ++at) {
    for (const std::uint32_t update : updates_after[at]) ++wishes[update];
  }
  const auto release = [&](std::uint32_t at) {
    wishes[at] == 0 ? ready.push_back(at) : void(held_back.insert(at));
  };
  for (std::uint32_t at = 0; at < order.size(); ++at) {
    needs[at] = graph.predecessors[at].size();
    if (needs[at] == 0) release(at);
  }
  std::vector<bool> done(order.size());
  while (!ready.empty() || !held_back.empty()) {
    if (ready.empty()) ready.push_back(held_back.extract(held_back.begin()).value());
    const std::uint32_t at = ready.back();
    ready.pop_back();
    done[at] = true;
    for (const std::uint32_t update : updates_after[at]) {
      if (done[update]) continue;
      order[update]->after.push_back(order[at]->outputs.front());
      if (--wishes[update] == 0 && held_back.erase(update) != 0) ready.push_back(update);
    }
    for (const std::uint32_t next : graph.successors[at]) {
      if (--needs[next] == 0) release(next);
    }
  }
  program.sort();
}

}  // namespace

void schedule(Program& program) {
  if (!program.environment().optimizations.schedule) {
    put_readers_before_updates(program);
    return;
  }
  Accumulations accumulations(program);
  put_readers_before_updates(program);
  const std::vector<Instr*> sorted = program.order();
  const std::vector<std::uint32_t> positions = low_memory_order(Dependencies(program));
  std::transform(positions.begin(), positions.end(), program.order().begin(),
                 [&](std::uint32_t at) { return sorted[at]; });
  accumulations.join();
}

}  // namespace kiln
