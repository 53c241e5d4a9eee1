#include "runtime/plan/low_memory_order.h"

#include <algorithm>
#include <numeric>

#include "runtime/exec/planning_stop.h"

namespace kiln {
namespace {

// Bounds on the search at each choice, which keep the whole linear.
constexpr std::size_t kBuffersConsidered = 12;
constexpr std::size_t kMostEdgesSearched = 256;
constexpr std::size_t kSmallestBufferConsidered = 1024;
// The work that frees a buffer may leave at most this many times its size live. More would mean
// that it starts all the branches that read the buffer at once.
constexpr double kMostLeftPerByte = 1.5;
// In training, both orders peak where the forward pass ends. But the depth-first one keeps the
// activations for the weights' gradients, which it leaves until last, and then little can be
// recomputed. So an order that holds clearly less on average may have a slightly higher peak.
constexpr double kRisePerFallOfMean = 0.25;
constexpr double kMostRiseOfPeak = 0.05;

class Search {
 public:
  explicit Search(const Dependencies& graph)
      : graph_(graph),
        end_(static_cast<std::uint32_t>(graph.size() - 1)),
        done_(graph.size()),
        needs_(graph.size()),
        freed_(graph.size()),
        visited_(graph.size()),
        readers_left_(graph.bytes.size()) {
    for (std::uint32_t at = 0; at < graph.size(); ++at) needs_[at] = graph.predecessors[at].size();
    for (std::uint32_t buffer = 0; buffer < readers_left_.size(); ++buffer) {
      readers_left_[buffer] = graph.readers[buffer].size();
      if (readers_left_[buffer] == 1) freed_[graph.readers[buffer][0]] += graph.bytes[buffer];
    }
  }

  std::vector<std::uint32_t> run() {
    for (std::uint32_t next = 0; next < end_;) {
      check_planning_stop();
      if (done_[next]) {
        ++next;
      } else if (const std::vector<std::uint32_t> work = cheapest_release(); !work.empty()) {
        for (const std::uint32_t at : work) run_with_followers(at);
      } else {
        run_with_followers(next);
      }
    }
    order_.push_back(end_);
    return std::move(order_);
  }

 private:
  // Runs the instruction, and then all that become ready and free as much as they allocate.
  void run_with_followers(std::uint32_t first) {
    stack_.assign(1, first);
    while (!stack_.empty()) {
      const std::uint32_t at = stack_.back();
      stack_.pop_back();
      if (!done_[at]) run_one(at);
    }
  }

  void follow_if_free(std::uint32_t at) {
    if (at == end_ || needs_[at] > 0) return;
    if (freed_[at] >= graph_.allocated[at]) stack_.push_back(at);
  }

  void run_one(std::uint32_t at) {
    done_[at] = true;
    order_.push_back(at);
    for (const std::uint32_t buffer : graph_.buffers_made[at]) {
      if (graph_.bytes[buffer] >= kSmallestBufferConsidered) recent_.push_back(buffer);
    }
    for (const std::uint32_t buffer : graph_.buffers_read[at]) {
      if (--readers_left_[buffer] != 1) continue;
      const auto readers = graph_.readers[buffer];
      const std::uint32_t last =
          *std::find_if(readers.begin(), readers.end(), [&](std::uint32_t r) { return !done_[r]; });
      freed_[last] += graph_.bytes[buffer];
      follow_if_free(last);
    }
    const auto successors = graph_.successors[at];
    for (auto next = successors.rbegin(); next != successors.rend(); ++next) {
      if (--needs_[*next] == 0) follow_if_free(*next);
    }
  }

  // All that must still run before the buffer is free, or nothing if the search for it is too long.
  std::vector<std::uint32_t> work_to_release(std::uint32_t buffer) {
    ++visit_;
    std::vector<std::uint32_t> work;
    std::size_t edges = 0;
    const auto add_missing = [&](std::span<const std::uint32_t> instrs) {
      edges += instrs.size() + 1;
      if (edges > kMostEdgesSearched) return false;
      for (const std::uint32_t at : instrs) {
        if (at == end_) return false;
        if (!done_[at] && std::exchange(visited_[at], visit_) != visit_) work.push_back(at);
      }
      return true;
    };
    if (!add_missing(graph_.readers[buffer])) return {};
    for (std::size_t i = 0; i < work.size(); ++i) {
      if (!add_missing(graph_.predecessors[work[i]])) return {};
    }
    return work;
  }

  // The bytes that `work`, the latest result of work_to_release(), allocates and leaves live. A
  // reader that allocates nothing, such as a sum's term or an update, will run at once, so it does
  // not keep a buffer live.
  std::size_t bytes_left_by(const std::vector<std::uint32_t>& work) const {
    const auto comes_later = [&](std::uint32_t reader) {
      return visited_[reader] != visit_ && (reader == end_ || graph_.allocated[reader] > 0);
    };
    std::size_t bytes = 0;
    for (const std::uint32_t at : work) {
      for (const std::uint32_t buffer : graph_.buffers_made[at]) {
        const auto readers = graph_.readers[buffer];
        if (readers.size() > kMostEdgesSearched || std::ranges::any_of(readers, comes_later)) {
          bytes += graph_.bytes[buffer];
        }
      }
    }
    return bytes;
  }

  // The work that frees one of the latest buffers and leaves the least behind; empty if none pays.
  std::vector<std::uint32_t> cheapest_release() {
    std::vector<std::uint32_t> best;
    double best_cost = kMostLeftPerByte;
    std::vector<std::uint32_t> considered;
    for (; !recent_.empty() && considered.size() < kBuffersConsidered; recent_.pop_back()) {
      if (readers_left_[recent_.back()] > 0) considered.push_back(recent_.back());
    }
    recent_.insert(recent_.end(), considered.rbegin(), considered.rend());
    for (const std::uint32_t buffer : considered) {
      std::vector<std::uint32_t> work = work_to_release(buffer);
      const double cost =
          static_cast<double>(bytes_left_by(work)) / static_cast<double>(graph_.bytes[buffer]);
      if (work.empty() || cost >= best_cost) continue;
      best_cost = cost;
      best = std::move(work);
    }
    std::sort(best.begin(), best.end());
    return best;
  }

  const Dependencies& graph_;
  const std::uint32_t end_;
  std::vector<std::uint32_t> order_;
  std::vector<bool> done_;
  std::vector<std::size_t> needs_;  // Predecessors that have not run.
  std::vector<std::size_t> freed_;  // The bytes of which it is the last reader.
  std::vector<std::size_t> visited_;
  std::size_t visit_ = 0;
  std::vector<std::size_t> readers_left_;
  std::vector<std::uint32_t> recent_;  // Buffers, the latest last; some are free again.
  std::vector<std::uint32_t> stack_;   // Ready, and free to run.
};

}  // namespace

std::vector<std::uint32_t> low_memory_order(const Dependencies& graph) {
  std::vector<std::uint32_t> present(graph.size());
  std::iota(present.begin(), present.end(), 0);
  std::vector<std::uint32_t> found = Search(graph).run();
  const Dependencies::Usage before = graph.usage_of(present);
  const Dependencies::Usage after = graph.usage_of(found);
  if (after.peak <= before.peak) return found;
  const double rise = (static_cast<double>(after.peak) / static_cast<double>(before.peak)) - 1;
  const double fall = 1 - (after.sum / before.sum);
  return rise < std::min(kMostRiseOfPeak, kRisePerFallOfMean * fall) ? found : present;
}

}  // namespace kiln
