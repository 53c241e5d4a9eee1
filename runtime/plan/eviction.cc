#include "runtime/plan/eviction.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <queue>

#include "runtime/exec/planning_stop.h"

namespace kiln {
namespace {

constexpr std::uint32_t kNoGroup = std::numeric_limits<std::uint32_t>::max();
// A run may be this many times as long as the program, which also bounds the time to plan it.
constexpr std::size_t kMostRunsPerInstruction = 8;
// Bounds on the search for what an eviction costs, which keep the whole linear.
constexpr std::size_t kMostAncestorsPriced = 128;
constexpr std::size_t kMostReadersPriced = 16;
// Scores only rise while a buffer waits. One that has risen by less than this is taken as it is.
constexpr double kScoreTolerance = 1.1;
// What is left of the price of a buffer that no reader and no evicted buffer is waiting for.
constexpr double kShareIfUnwanted = 1.0 / 16;
// How much the time until the next read counts. A low power suits a budget that is nearly enough,
// where only the work matters, and a high one suits a tight budget. Each is tried.
constexpr std::array kPowersOfWait = {0.0, 0.5, 1.0};

// The work of each group of missing buffers, as a union-find forest.
class Groups {
 public:
  std::uint32_t add() {
    groups_.push_back({static_cast<std::uint32_t>(groups_.size()), 0});
    return groups_.back().parent;
  }
  std::uint32_t root_of(std::uint32_t group) {
    while (groups_[group].parent != group) {
      group = groups_[group].parent = groups_[groups_[group].parent].parent;
    }
    return group;
  }
  double& work(std::uint32_t group) { return groups_[root_of(group)].work; }
  // Both are roots, and differ.
  void join(std::uint32_t group, std::uint32_t into) {
    groups_[into].work += groups_[group].work;
    groups_[group].parent = into;
  }

 private:
  struct Group {
    std::uint32_t parent = 0;
    double work = 0;
  };
  std::vector<Group> groups_;
};

class Rehearsal {
 public:
  // `checkpoints` gives, by buffer, a position until which it is worth keeping after its last
  // reader, or 0. The rehearsal adds what it finds.
  Rehearsal(const Recomputable& graph, std::size_t budget, double power_of_wait,
            std::vector<std::uint32_t>& checkpoints)
      : graph_(graph),
        budget_(budget),
        power_of_wait_(power_of_wait),
        checkpoints_(checkpoints),
        states_(graph.buffers.size()),
        visited_(graph.steps.size()) {
    for (std::size_t i = 0; i < states_.size(); ++i) states_[i].wanted_until = checkpoints[i];
  }

  bool run() {
    for (now_ = 0; now_ < graph_.steps.size(); ++now_) {
      const std::vector<std::uint32_t>& steps = steps_for_now();
      if (order_.size() + steps.size() > kMostRunsPerInstruction * graph_.steps.size())
        return false;
      for (const std::uint32_t at : steps) {
        check_planning_stop();
        if (!execute(at)) return false;
      }
    }
    return true;
  }

  double added_work() const { return added_work_; }
  std::vector<std::uint32_t> take_order() { return std::move(order_); }

 private:
  struct State {
    bool is_resident = false;
    std::uint32_t locks = 0;         // The reads of it that are under way.
    std::uint32_t readers_done = 0;  // It may lag; see next_reader().
    std::uint32_t wanted_until = 0;  // The last position at which an evicted buffer will need it.
    std::uint32_t group = kNoGroup;
    std::uint32_t version = 0;  // Tells the latest Candidate for it from older ones.
  };
  struct Candidate {
    double score = 0;
    std::uint32_t buffer = 0;
    std::uint32_t version = 0;
    auto operator<=>(const Candidate& other) const = default;
  };
  // What evicting a buffer would leave to be computed again.
  struct Loss {
    std::vector<std::uint32_t> buffers;  // It, and those before it that will be missing too.
    std::vector<std::uint32_t> groups;   // The roots of the groups that it would join.
    std::vector<std::uint32_t> sources;  // The buffers that it would be computed from.
    bool has_dependents = false;         // Whether an evicted buffer is computed from it.
  };

  bool is_kept(std::uint32_t buffer) const { return graph_.buffers[buffer].deadline == 0; }
  bool is_missing(std::uint32_t buffer) const {
    return !is_kept(buffer) && !states_[buffer].is_resident;
  }
  double work_of(std::uint32_t buffer) const {
    return graph_.steps[graph_.buffers[buffer].maker].work;
  }

  // The first reader after the present position, or 0.
  std::uint32_t next_reader(std::uint32_t buffer) {
    const auto readers = graph_.readers[buffer];
    std::uint32_t& done = states_[buffer].readers_done;
    while (done < readers.size() && readers[done] <= now_) ++done;
    return done < readers.size() ? readers[done] : 0;
  }

  // The next position for which the buffer is worth having, or 0.
  std::uint32_t next_use(std::uint32_t buffer) {
    if (const std::uint32_t reader = next_reader(buffer); reader != 0) return reader;
    const std::uint32_t wanted = states_[buffer].wanted_until;
    return wanted > now_ && !is_kept(buffer) ? wanted : 0;
  }

  // The present instruction, after those that make its missing inputs. Locks all that they read.
  const std::vector<std::uint32_t>& steps_for_now() {
    ++visit_;
    steps_.assign(1, now_);
    for (std::size_t i = 0; i < steps_.size(); ++i) {
      for (const std::uint32_t input : graph_.inputs[steps_[i]]) {
        State& state = states_[input];
        ++state.locks;
        const std::uint32_t maker = graph_.buffers[input].maker;
        if (is_missing(input)) {
          if (std::exchange(visited_[maker], visit_) != visit_) steps_.push_back(maker);
        } else if (!is_kept(input) && graph_.readers[input].back() < now_) {
          checkpoints_[input] = std::max(checkpoints_[input], now_);
        }
      }
    }
    std::ranges::sort(steps_);
    return steps_;
  }

  // The bytes by which running the step raises the use of memory, while it runs.
  std::size_t bytes_for(std::uint32_t at) {
    std::size_t bytes = 0;
    for (const std::uint32_t output : graph_.outputs[at]) {
      if (!states_[output].is_resident) bytes += graph_.buffers[output].bytes;
    }
    for (const std::uint32_t input : graph_.overwritable[at]) {
      const State& state = states_[input];
      if (!state.is_resident || state.locks > 1 || next_use(input) != 0) continue;
      bytes -= std::min(bytes, graph_.buffers[input].bytes);
      break;
    }
    return bytes + graph_.steps[at].scratch;
  }

  bool execute(std::uint32_t at) {
    for (const std::uint32_t output : graph_.outputs[at]) ++states_[output].locks;
    while (used_ + bytes_for(at) > budget_) {
      if (!evict_one() && !give_up_input_of(at)) return false;
    }
    order_.push_back(at);
    if (at != now_) added_work_ += graph_.steps[at].work;
    for (const std::uint32_t output : graph_.outputs[at]) {
      State& state = states_[output];
      if (state.group != kNoGroup) groups_.work(state.group) -= work_of(output);
      state.group = kNoGroup;
      if (!std::exchange(state.is_resident, true)) used_ += graph_.buffers[output].bytes;
    }
    for (const std::uint32_t input : graph_.inputs[at]) unlock(input);
    for (const std::uint32_t output : graph_.outputs[at]) unlock(output);
    return true;
  }

  // As a last resort, lets the step write over an input that was only kept in case.
  bool give_up_input_of(std::uint32_t at) {
    return std::ranges::any_of(graph_.overwritable[at], [&](std::uint32_t input) {
      return next_reader(input) == 0 && std::exchange(states_[input].wanted_until, 0) > now_;
    });
  }

  void unlock(std::uint32_t buffer) {
    State& state = states_[buffer];
    if (--state.locks > 0 || !state.is_resident) return;
    ++state.version;
    if (next_use(buffer) == 0) {
      drop(buffer);
    } else if (!is_kept(buffer) && next_reader(buffer) <= graph_.buffers[buffer].deadline) {
      // This is no more than the true score, which is worked out only if it comes to the top.
      const double share = next_reader(buffer) == 0 ? kShareIfUnwanted : 1;
      candidates_.push({score(buffer, share * work_of(buffer)), buffer, state.version});
    }
  }

  void drop(std::uint32_t buffer) {
    states_[buffer].is_resident = false;
    used_ -= graph_.buffers[buffer].bytes;
  }

  double score(std::uint32_t buffer, double work) {
    const double wait = std::pow(next_use(buffer) - now_, power_of_wait_);
    return work / (static_cast<double>(graph_.buffers[buffer].bytes) * wait);
  }

  bool evict_one() {
    while (!candidates_.empty()) {
      Candidate top = candidates_.top();
      candidates_.pop();
      const State& state = states_[top.buffer];
      if (!state.is_resident || state.locks > 0 || state.version != top.version) continue;
      if (next_use(top.buffer) == 0) {
        drop(top.buffer);
        return true;
      }
      const double present = score(top.buffer, price_of(top.buffer));
      if (present <= top.score * kScoreTolerance) {
        evict(top.buffer);
        return true;
      }
      top.score = present;
      candidates_.push(top);
    }
    return false;
  }

  double price_of(std::uint32_t buffer) {
    const Loss& loss = loss_of(buffer, kMostAncestorsPriced);
    double work = 0;
    for (const std::uint32_t lost : loss.buffers) work += work_of(lost);
    for (const std::uint32_t group : loss.groups) work += groups_.work(group);
    return next_reader(buffer) != 0 || loss.has_dependents ? work : kShareIfUnwanted * work;
  }

  void evict(std::uint32_t buffer) {
    const std::uint32_t until = next_use(buffer);
    const Loss& loss = loss_of(buffer, std::numeric_limits<std::size_t>::max());
    drop(buffer);
    const std::uint32_t group = groups_.add();
    for (const std::uint32_t other : loss.groups) groups_.join(other, group);
    for (const std::uint32_t lost : loss.buffers) {
      states_[lost].group = group;
      groups_.work(group) += work_of(lost);
    }
    for (const auto* needed : {&loss.buffers, &loss.sources}) {
      for (const std::uint32_t other : *needed) {
        states_[other].wanted_until = std::max(states_[other].wanted_until, until);
      }
    }
  }

  // Whether the buffer is missing, and will be computed again.
  bool is_in_group(std::uint32_t buffer) const {
    return states_[buffer].group != kNoGroup && states_[buffer].wanted_until >= now_;
  }

  const Loss& loss_of(std::uint32_t buffer, std::size_t most_buffers) {
    ++visit_;
    loss_.buffers.assign(1, buffer);
    loss_.groups.clear();
    loss_.sources.clear();
    for (std::size_t i = 0; i < std::min(loss_.buffers.size(), most_buffers); ++i) {
      for (const std::uint32_t input : graph_.inputs[graph_.buffers[loss_.buffers[i]].maker]) {
        if (is_in_group(input)) loss_.groups.push_back(groups_.root_of(states_[input].group));
        if (!is_missing(input) || is_in_group(input)) {
          loss_.sources.push_back(input);
        } else if (std::exchange(visited_[graph_.buffers[input].maker], visit_) != visit_) {
          loss_.buffers.push_back(input);
        }
      }
    }
    const std::size_t groups_before_it = loss_.groups.size();
    const auto readers = graph_.readers[buffer];
    for (const std::uint32_t reader : readers.first(std::min(readers.size(), kMostReadersPriced))) {
      const auto outputs = graph_.outputs[reader];
      for (const std::uint32_t next : outputs.first(std::min(outputs.size(), kMostReadersPriced))) {
        if (is_in_group(next)) loss_.groups.push_back(groups_.root_of(states_[next].group));
      }
    }
    loss_.has_dependents = loss_.groups.size() > groups_before_it;
    std::ranges::sort(loss_.groups);
    loss_.groups.erase(std::ranges::unique(loss_.groups).begin(), loss_.groups.end());
    return loss_;
  }

  const Recomputable& graph_;
  const std::size_t budget_;
  const double power_of_wait_;
  std::vector<std::uint32_t>& checkpoints_;
  std::vector<State> states_;  // By buffer.
  Groups groups_;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates_;
  std::uint32_t now_ = 0;  // The position of the instruction that is to run for the first time.
  std::size_t used_ = 0;
  double added_work_ = 0;
  std::vector<std::uint32_t> order_;

  std::vector<std::size_t> visited_;  // By position.
  std::size_t visit_ = 0;
  std::vector<std::uint32_t> steps_;
  Loss loss_;
};

}  // namespace

std::optional<std::vector<std::uint32_t>> order_within(const Recomputable& graph,
                                                       std::size_t budget) {
  std::optional<std::vector<std::uint32_t>> best;
  double least_work = std::numeric_limits<double>::infinity();
  for (const double power : kPowersOfWait) {
    // A buffer that the backward pass does not read, such as a residual sum, may still be the best
    // place to start again from. The first rehearsal finds those, so the second can keep them.
    std::vector<std::uint32_t> checkpoints(graph.buffers.size());
    for (int round = 0; round < 2; ++round) {
      Rehearsal rehearsal(graph, budget, power, checkpoints);
      if (!rehearsal.run()) break;
      if (rehearsal.added_work() >= least_work) continue;
      least_work = rehearsal.added_work();
      best = rehearsal.take_order();
    }
  }
  return best;
}

}  // namespace kiln
