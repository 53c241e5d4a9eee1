// Savers, initializers and merges of summaries. Each is a "chore": nodes that serve many others,
// its "subjects", and are no part of the model. A subject that many chores of one kind serve is a
// leak.
//
// A chore reaches back to every variable or summary made so far, which would make all that a loop
// left behind look used. So chores are set aside before the other searches. They also show when the
// program ran: it has to initialize or restore a variable before it can use it.
#pragma once

#include <vector>

#include "ledger.h"

namespace kiln::cli {

class Housekeeping {
 public:
  // Sets every chore aside in `ledger`, and claims those that leak.
  Housekeeping(const Structure& graph, Ledger& ledger);

  // The first node that initializes, saves or restores `variable`; kNoId if none does.
  Id readied_at(Id variable) const { return readied_at_[variable]; }
  // The saver of `variable` that shares no variable with an earlier one; kNoId if there is none.
  Id own_saver_of(Id variable) const { return own_savers_[variable]; }
  // Whether `id` is the first assignment to a variable.
  bool gives_initial_value(Id id) const { return gives_initial_value_[id]; }

  // The saver and the initializer of a leaked model belong to that leak.
  void claim_for_leaked_variables(Ledger& ledger) const;

 private:
  struct Chore {
    Pattern pattern = Pattern::kSaver;
    Id head = kNoId;  // The node that saves, restores, groups or merges.
    std::vector<Id> nodes{};
    std::vector<Id> subjects{};
  };

  void find_savers(Ledger& ledger);
  void find_initializers_and_merges(Ledger& ledger);
  void claim_repeated(Pattern pattern, Ledger& ledger) const;
  void note_readied_variables();

  const Structure& graph_;
  std::vector<Chore> chores_;  // Those of one pattern are in the order they were built.
  std::vector<Id> readied_at_;
  std::vector<Id> own_savers_;
  std::vector<bool> gives_initial_value_;
};

}  // namespace kiln::cli
