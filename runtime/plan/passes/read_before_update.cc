// Makes an update in place wait for the other readers of its variable. If one came later, the
// update would have to copy the variable first, to leave that reader the old value.
//
//   %5 = MatMul(%3, %0)                    (the backward pass reads the weights %0)
//   %6 = ApplyAdam(%0, ...) after %5       (this control edge is added)
//
// An edge is left out where it would close a cycle; there the executor does copy. To find those,
// this runs a topological sort in which the new edges are soft: an update waits for its readers as
// long as anything else can run.
#include <algorithm>
#include <set>

#include "runtime/plan/passes/defer.h"
#include "runtime/plan/passes/passes.h"

namespace kiln {
namespace {

// Any number of ops may change one list, and each would wait for all the others. A list is cheap to
// copy, so one with more readers than this gets no edges.
constexpr std::size_t kMostReadersOfList = 8;

// (reader, update) pairs, for every other reader of what an instruction updates in place.
std::vector<std::pair<std::uint32_t, std::uint32_t>> readers_of_updated(
    const std::vector<Instr*>& order, const StorageMap& storage, const Dependencies& graph) {
  std::vector<std::pair<std::uint32_t, std::uint32_t>> pairs;
  for (std::uint32_t at = 0; at < order.size(); ++at) {
    const Instr& instr = *order[at];
    for (const int input : inputs_changed_in_place(instr)) {
      const auto readers = graph.readers[storage.storage_of(instr.inputs[input])];
      if (instr.inputs[input]->info().is_list() && readers.size() > kMostReadersOfList) continue;
      for (const std::uint32_t reader : readers) {
        if (reader != at) pairs.emplace_back(reader, at);
      }
    }
  }
  return pairs;
}

}  // namespace

void passes::read_before_update(Compilation& compilation) {
  Program& program = compilation.program;
  const std::vector<Instr*> order = program.order();
  if (std::ranges::all_of(
          order, [](const Instr* instr) { return inputs_changed_in_place(*instr).empty(); })) {
    return;
  }
  const StorageMap storage(program, compilation.preparations);
  const Dependencies graph(program, compilation.preparations, storage, compilation.sums);
  const Lists updates_after(order.size(), readers_of_updated(order, storage, graph));
  std::vector<std::size_t> inputs_pending(order.size());
  std::vector<std::size_t> readers_pending(order.size());
  std::vector<std::uint32_t> ready;
  std::set<std::uint32_t> only_readers_pending;
  for (std::uint32_t at = 0; at < order.size(); ++at) {
    for (const std::uint32_t update : updates_after[at]) ++readers_pending[update];
  }
  const auto release = [&](std::uint32_t at) {
    if (readers_pending[at] == 0) {
      ready.push_back(at);
    } else {
      only_readers_pending.insert(at);
    }
  };
  for (std::uint32_t at = 0; at < order.size(); ++at) {
    inputs_pending[at] = graph.predecessors[at].size();
    if (inputs_pending[at] == 0) release(at);
  }
  std::vector<bool> done(order.size());
  while (!ready.empty() || !only_readers_pending.empty()) {
    if (ready.empty()) {
      ready.push_back(only_readers_pending.extract(only_readers_pending.begin()).value());
    }
    const std::uint32_t at = ready.back();
    ready.pop_back();
    done[at] = true;
    for (const std::uint32_t update : updates_after[at]) {
      if (done[update]) continue;
      order[update]->after.push_back(order[at]->outputs.front());
      if (--readers_pending[update] == 0 && only_readers_pending.erase(update) != 0) {
        ready.push_back(update);
      }
    }
    for (const std::uint32_t next : graph.successors[at]) {
      if (--inputs_pending[next] == 0) release(next);
    }
  }
  program.sort();
}

}  // namespace kiln
