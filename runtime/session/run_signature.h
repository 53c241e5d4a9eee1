// What a run asks for, in the form that the plan cache and the planner need.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kiln/session.h"
#include "runtime/graph/graph_store.h"
#include "runtime/plan/request.h"
#include "runtime/session/fed_flags.h"

namespace kiln {

// What a plan is made for of a run's feeds.
struct FeedForms {
  std::span<const Shape> shapes;  // In the plan's order.
  FedFlags flags{};
};

// The feeds, fetches and targets of a run, checked against the graph. The feeds and targets are
// sorted, so that runs which list them in different orders share a plan.
class RunSignature {
 public:
  // Throws for a handle of another graph, and for a tensor that is fed twice or cannot be fed or
  // fetched. Sets `scratch` if the run has nodes of one: they live only as long as that does.
  RunSignature(const std::shared_ptr<GraphStore>& graph, bool allows_file_ops,
               std::span<const Output> feeds, std::span<const Output> fetches,
               std::span<const Operation> targets, std::shared_ptr<GraphStore>& scratch);

  std::size_t feed_count() const { return feeds_.size(); }
  std::size_t fetch_count() const { return fetches_.size(); }
  const Edge& fetch(std::size_t index) const { return fetches_[index]; }
  // Where the caller's feed `index` is among the plan's inputs.
  std::size_t input_of(std::size_t index) const { return input_of_[index]; }
  const TensorInfo& feed_info(std::size_t index) const { return feeds_[input_of(index)].info(); }

  // These throw InvalidArgumentError, naming the tensor. But if no feed could make the run work,
  // they throw what the planner would.
  void check_feed(std::size_t index, const Tensor& value) const;
  void check_feed_shape(std::size_t index, const Shape& shape) const;

  // The plan cache's keys, and the planner's input. The key of the plan's family is
  // empty if every feed has only one shape.
  void write_key(const FeedForms& feeds, std::string& key) const;
  std::string family_key(const FedFlags& flags) const;
  PlanRequest request(const FeedForms& feeds) const;

 private:
  void refuse_missing_ops() const;

  bool allows_file_ops_;
  std::vector<Edge> feeds_;
  std::vector<std::size_t> input_of_;
  std::vector<Edge> fetches_;
  std::vector<const Node*> targets_;
};

}  // namespace kiln
