// Packed weights and large folded constants, shared by all of a session's plans. Each lives as long
// as a plan holds it. Its recipe is the small plan that computes it.
#pragma once

#include <absl/container/inlined_vector.h>

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "runtime/base/fork.h"
#include "runtime/base/weak_table.h"
#include "runtime/exec/frame.h"

namespace kiln {

// What is computed from constants alone. The sessions of a graph share the tensor.
struct KeptConstant {
  Tensor value;
  std::shared_ptr<const void> shared;  // Keeps it listed for the other sessions.
  Charge charge;
  Charge key_charge;
};

// A value that is computed once, and again only after one of its sources is written: for example, a
// variable's weights in the layout that a MatMul kernel reads. Safe from any thread.
//
// Runs side by side may have different sources, as when each feeds its own matrix to a loop. So it
// holds one version for each, of which only the latest outlasts its runs.
class KeptValue : public std::enable_shared_from_this<KeptValue> {
 public:
  KeptValue(Plan recipe, MemoryKind kind, Charge charge);

  // The value of the recipe, whose input i is `inputs[sources[i]]`.
  Tensor from(RunState& run, std::span<const Tensor> inputs, const std::vector<int>& sources)
      ABSL_LOCKS_EXCLUDED(mutex_);
  // A run must call this as it ends, for each of its RunState::kept_in_use.
  void leave(const RunState& run) noexcept ABSL_LOCKS_EXCLUDED(mutex_);
  // The working memory that it takes to compute the value.
  std::size_t arena_bytes() const { return recipe_.arena_bytes; }

 private:
  struct Version {
    std::vector<std::uint64_t> sources;  // Their buffers' versions.
    Tensor value;
    Charge charge;
    absl::InlinedVector<const RunState*, 2> runs;  // Those that use it.
    // The fork_generation() in which a run began to compute it, which has the last two to itself.
    std::optional<int> computing;
    std::optional<Frame> frame;
    std::vector<Tensor> arguments;
  };

  // The version for these sources, which may have no value yet, with `run` among its users.
  Version& join(RunState& run, std::span<const Tensor> inputs, const std::vector<int>& sources)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  Tensor compute(Version& version, RunState& run, std::span<const Tensor> inputs,
                 const std::vector<int>& sources) ABSL_LOCKS_EXCLUDED(mutex_);
  // Returns whether the run was using any.
  bool remove_user(const RunState& run) noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  void empty_unused() noexcept ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);

  const Plan recipe_;
  const MemoryKind kind_;
  const Charge charge_;                                  // For the recipe.
  std::list<Version> versions_ ABSL_GUARDED_BY(mutex_);  // The latest first.
  CacheMutex mutex_{versions_};
};

// Must outlive what it makes. Safe from any thread.
class WeightCache {
 public:
  // `of_graph` is GraphStore::shared_constants().
  explicit WeightCache(WeakTable& of_graph) : of_graph_(of_graph) {}

  // Plans that give the same key share the result. `make_recipe` is called only for a new key.
  std::shared_ptr<const KeptConstant> constant(const PlanEnvironment& environment,
                                               std::string_view key, MemoryKind kind,
                                               FunctionRef<Plan()> make_recipe);
  std::shared_ptr<KeptValue> value(const PlanEnvironment& environment, std::string_view key,
                                   MemoryKind kind, FunctionRef<Plan()> make_recipe);

 private:
  WeakTable& of_graph_;
  WeakTable constants_;
  WeakTable values_;
};

}  // namespace kiln
