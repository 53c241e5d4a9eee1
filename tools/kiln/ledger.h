// Which leak each node belongs to, while the searches run.
#pragma once

#include <cstdint>
#include <vector>

#include "leaks.h"
#include "structure.h"

namespace kiln::cli {

// A program may build a thing in a few stages. A session's warning waits for as many repeats.
inline constexpr std::int64_t kManyRepeats = 8;
// Enough for what is large, such as a model. Two are usual: to train, and to evaluate.
inline constexpr std::int64_t kFewRepeats = 3;
inline constexpr std::int64_t kMiB = std::int64_t{1} << 20;

class Ledger {
 public:
  static constexpr int kNoLeak = -1;

  // A leak, and the nodes between which its loop ran.
  struct Entry {
    Pattern pattern = Pattern::kExpression;
    std::int64_t repeats = 0;
    Id first = 0;
    Id last = 0;
    Id example = 0;
  };

  explicit Ledger(const Structure& graph);

  // Returns the leak's number. One loop that assigns to each of 100 variables is one leak, so an
  // entry joins the latest of its pattern if they overlap, and their repeats differ by one at most.
  int open(const Entry& entry);
  // A node stays with the first leak that claims it.
  void claim(Id id, int leak);
  int leak_of(Id id) const { return leak_of_[id]; }

  // Hides a node from the later searches without calling it leaked.
  void set_aside(Id id) { is_aside_[id] = true; }
  // Whether it is neither claimed nor set aside.
  bool is_free(Id id) const { return !is_aside_[id]; }

  // For each free node, the last free node that is computed from it, or else itself.
  std::vector<Id> last_uses() const;

  Leaks close() const;

 private:
  const Structure& graph_;
  std::vector<Entry> entries_;
  std::vector<int> latest_;  // By pattern.
  std::vector<int> leak_of_;
  std::vector<bool> is_aside_;
};

}  // namespace kiln::cli
