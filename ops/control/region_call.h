// Planning and running one region of an If, a Case or a While.
//
// A call is a run of its own. For a loop with the values (i, h) whose body captures w and updates
// the variable v, and whose gradient tapes the tensor t:
//   the owner's inputs    i, h, w, v        the body's plan takes   i, h, w, v
//   the owner's outputs   i, h, tape, v     and gives               i, h, t, v
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "ops/control/replay_needs.h"
#include "runtime/base/hash_table.h"
#include "runtime/exec/callee.h"
#include "runtime/graph/region.h"
#include "runtime/plan/request.h"

namespace kiln {

// The tensors of one run of the op. It starts with the op's inputs, and updates those that its
// regions write.
class RegionOpState : public KernelState {
 public:
  // Takes the inputs from the run, and starts an empty list for each tensor that is taped.
  void begin(RunContext& run, std::span<const Edge> taped, std::size_t region_count);
  // Gives the run its outputs: `results`, the tapes, then the updated variables.
  void end(RunContext& run, std::span<Tensor> results, std::span<const int> updated);
  void clear() noexcept override;
  void for_each_tensor(FunctionRef<void(const Tensor&)> action) const override;

  std::vector<Tensor> inputs;
  std::vector<Tensor> tapes;
  std::vector<Callee> callees;  // By region.
};

// What a run asks of an owner beside its outputs, indexed once for all of its regions.
struct OwnerDuties {
  explicit OwnerDuties(const OpContext& op);

  HashSet<int> updated_inputs;
  // The tensors to tape in each region, with their places among the owner's.
  HashMap<const Region*, std::vector<std::pair<Edge, std::size_t>>> taped;
};

// Immutable, like the kernel that holds it.
class RegionCall {
 public:
  // What a call moves out of the state's inputs, so that the region can change it in place.
  enum class Params : std::uint8_t { kShared, kConsumed, kConsumedWithCaptures };

  // `origin` is the op's node; it may be null if the region will not run.
  RegionCall(const OpContext& op, std::shared_ptr<const Region> region, const Node* origin);
  RegionCall(const OpContext& op, const OwnerDuties& duties, std::shared_ptr<const Region> region,
             const Node* origin);

  // A call of this loop body that repeats none of its effects or draws, and gives only
  // `needs.values` and the `recomputed` tensors. It takes `needs.given` from the inputs from
  // `first_given` on.
  RegionCall for_replay(const ReplayNeeds& needs, std::span<const Edge> recomputed,
                        int first_given) const;
  // The inputs that a call takes beside the parameters.
  void for_each_capture(FunctionRef<void(int input)> action) const;

  // The loop values or results that the run needs. The others are neither passed nor computed.
  const std::vector<std::int64_t>& needed() const { return needed_; }

  // What the needed results, then the taped tensors, would be for these needed parameters: what the
  // graph declares if the region is nested too deeply to plan here, and nothing if it would fail.
  std::optional<std::vector<TensorInfo>> infer(const PlanEnvironment& environment,
                                               std::span<const TensorInfo> params) const;

  // Tells the memory budget what the op's kernel holds for this region.
  void declare_memory(PrepareContext& context) const;

  // If the plan is being explained, lists the region as a call with these parameters would plan it.
  void explain(const PrepareContext& context, std::string name,
               std::span<const TensorInfo> params) const;

  // Runs the region, whose parameters are the first of the state's inputs. The caller moves the
  // needed results out, or lets them go.
  std::span<Tensor> run(RunContext& run, const PlanEnvironment& environment, RegionOpState& state,
                        Callee& callee, Params params) const;
  // The same, but the taped tensors follow the results, and the state's tapes stay as they are.
  std::span<Tensor> call(RunContext& run, const PlanEnvironment& environment, RegionOpState& state,
                         Callee& callee, Params params) const;

 private:
  struct Captured {
    int input = 0;
    bool written = false;
    bool handed_back = false;  // Whether the owner gives its value as an output.
    absl::InlinedVector<Edge, 1> edges;
  };

  RegionCall() = default;

  // `infos` are those of the parameters, then of the captures.
  PlanRequest request(std::span<const TensorInfo> infos) const;
  std::vector<TensorInfo> with_captures(std::span<const TensorInfo> params) const;
  std::string site_key() const;

  std::shared_ptr<const Region> region_;
  std::vector<std::int64_t> needed_;
  std::vector<Edge> params_;   // Those that are needed.
  std::vector<Edge> results_;  // Likewise.
  std::vector<Captured> captured_;
  CallSite site_;  // Its inputs are the parameters, then what is captured.
  std::vector<std::pair<Edge, std::size_t>> taped_;  // With their places among the op's.
  bool is_replay_ = false;
  std::vector<const Node*> already_run_;
};

// Which of the op's `count` outputs this run needs.
std::vector<std::int64_t> needed_outputs(const OpContext& op, std::size_t count);
// The tensors of the op's regions that this run needs tapes of.
std::vector<Edge> taped_edges_of(const OpContext& op);
// What a list of the tensor's values is known to be.
TensorInfo tape_info(const Edge& edge);

}  // namespace kiln
