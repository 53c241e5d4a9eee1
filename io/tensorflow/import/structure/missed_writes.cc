#include "io/tensorflow/import/structure/missed_writes.h"

#include <algorithm>
#include <bit>
#include <map>
#include <set>
#include <span>

#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/import/nodes/tensor_arrays.h"

namespace kiln::io {
namespace {

// Each reader might repeat each write, so a small file could ask for a huge graph.
constexpr int kMostRepeatedWrites = 100'000;

// A bit for each of a batch of writes.
using WriteSet = std::uint64_t;
constexpr std::size_t kWritesInBatch = 64;

class WriteTracer {
 public:
  WriteTracer(const NodeDefs& defs, const SortedNodes& sorted, const Contexts& found)
      : defs_(defs), sorted_(sorted), found_(found) {}

  HashMap<int, MissedWrites> run() {
    const std::map<int, Array> arrays = find_arrays();
    if (!arrays.empty()) index_users();
    for (const auto& [place, array] : arrays) {
      for (std::size_t first = 0; first < array.writes.size(); first += kWritesInBatch) {
        const auto batch =
            std::span(array.writes)
                .subspan(first, std::min(kWritesInBatch, array.writes.size() - first));
        compare(array, batch, /*across_iterations=*/false);
        compare(array, batch, /*across_iterations=*/true);
      }
    }
    for (auto& [reader, missed] : missed_) {
      std::vector<int>& writes = missed.repeatable;
      std::ranges::sort(writes, {}, [&](int write) { return positions_[write]; });
      writes.erase(std::unique(writes.begin(), writes.end()), writes.end());
    }
    return std::move(missed_);
  }

 private:
  struct Array {
    int depth = 0;  // Of its context. A loop that is no deeper makes a new array each time round.
    std::vector<int> writes;
    std::vector<int> readers;
  };
  struct User {
    int place = 0;
    bool takes_flow = false;
    bool back_edge = false;
  };

  int depth_of(int place) const { return found_.contexts[found_.nodes[place].context].depth; }

  std::map<int, Array> find_arrays() const {
    std::map<int, Array> arrays;
    for (const int place : sorted_.order) {
      if (found_.nodes[place].role != Role::kArrayOp || found_.nodes[place].broken) continue;
      const int maker = found_.nodes[sorted_.inputs[place][0].node].array;
      const std::string& op = defs_[place].op();
      if (op == "TensorArraySizeV3" && !attr_or_empty(defs_[maker], "dynamic_size").b()) continue;
      Array& array = arrays[maker];
      array.depth = depth_of(maker);
      (writes_array(op) ? array.writes : array.readers).push_back(place);
    }
    return arrays;
  }

  void index_users() {
    users_.resize(defs_.size());
    positions_.resize(defs_.size());
    for (int position = 0; position < std::ssize(sorted_.order); ++position) {
      const int place = sorted_.order[position];
      positions_[place] = position;
      for (const InputRef& input : sorted_.inputs[place]) {
        if (input.node == InputRef::kBound) continue;
        users_[input.node].push_back({place, found_.is_flow(input), input.back_edge});
      }
    }
  }

  // For each node that comes after any of `writes`, the set of those that it comes after.
  HashMap<int, WriteSet> trace(const Array& array, std::span<const int> writes, bool only_flow,
                               bool across_iterations) const {
    HashMap<int, WriteSet> seen;
    std::set<int> pending;  // Positions, so that a node is seldom visited twice.
    for (std::size_t i = 0; i < writes.size(); ++i) {
      seen[writes[i]] = WriteSet{1} << i;
      pending.insert(positions_[writes[i]]);
    }
    while (!pending.empty()) {
      const int place = sorted_.order[pending.extract(pending.begin()).value()];
      const WriteSet before = seen[place];
      for (const User& user : users_[place]) {
        if (only_flow && !user.takes_flow) continue;
        if (user.back_edge && (!across_iterations || depth_of(user.place) <= array.depth)) continue;
        WriteSet& known = seen[user.place];
        if ((before & ~known) != 0) pending.insert(positions_[user.place]);
        known |= before;
      }
    }
    return seen;
  }

  void compare(const Array& array, std::span<const int> writes, bool across_iterations) {
    HashMap<int, WriteSet> carried = trace(array, writes, /*only_flow=*/true, across_iterations);
    const auto has_all = [&](int reader) {
      return std::popcount(carried[reader]) == std::ssize(writes);
    };
    if (std::ranges::all_of(array.readers, has_all)) return;
    HashMap<int, WriteSet> seen = trace(array, writes, /*only_flow=*/false, across_iterations);
    for (const int reader : array.readers) {
      for (WriteSet left = seen[reader] & ~carried[reader]; left != 0; left &= left - 1) {
        const int write = writes[std::countr_zero(left)];
        const bool is_earlier_iteration = across_iterations && is_in_loop(write, array);
        const bool is_visible =
            found_.encloses(found_.nodes[write].context, found_.nodes[reader].context);
        if (!is_earlier_iteration && is_visible && repeated_ < kMostRepeatedWrites) {
          missed_[reader].repeatable.push_back(write);
          ++repeated_;
        } else {
          missed_[reader].unrepeatable = write;
        }
      }
    }
  }

  bool is_in_loop(int write, const Array& array) const {
    for (const Context* context = &found_.contexts[found_.nodes[write].context];
         context->depth > array.depth; context = &found_.contexts[context->parent]) {
      if (context->kind == Context::Kind::kLoop) return true;
    }
    return false;
  }

  const NodeDefs& defs_;
  const SortedNodes& sorted_;
  const Contexts& found_;
  std::vector<absl::InlinedVector<User, 2>> users_;
  std::vector<int> positions_;  // In the sorted order.
  HashMap<int, MissedWrites> missed_;
  int repeated_ = 0;
};

}  // namespace

HashMap<int, MissedWrites> find_missed_writes(const NodeDefs& defs, const SortedNodes& sorted,
                                              const Contexts& found) {
  return WriteTracer(defs, sorted, found).run();
}

}  // namespace kiln::io
