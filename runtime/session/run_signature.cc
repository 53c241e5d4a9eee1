#include "runtime/session/run_signature.h"

#include <algorithm>

#include "runtime/graph/handle_access.h"
#include "runtime/graph/tables.h"
#include "runtime/op/key.h"
#include "runtime/plan/refusal.h"

namespace kiln {
namespace {

// Begins a key, so that it differs from any of a CallSite.
constexpr char kMarkOfRun = 'r';

bool has_open_shape(const Edge& feed) { return !feed.info().shape.is_fully_defined(); }

bool comes_before(const Edge& a, const Edge& b) {
  return std::pair(a.node->serial, a.index) < std::pair(b.node->serial, b.index);
}

void check_can_feed_or_fetch(const Edge& edge, std::string_view verb) {
  const TensorInfo& info = edge.info();
  require(edge.node->region == nullptr, "cannot ", verb, " ", edge.node->describe(),
          ": it is in a branch or a loop's body");
  if (info.is_list()) {
    fail("cannot ", verb, " ", edge.node->describe(), ": it is a tensor list; stack it first");
  }
  if (table_behind(edge) != nullptr) {
    fail("cannot ", verb, " ", edge.node->describe(), ": it is a look-up table");
  }
}

void append_key(std::string& key, const Edge& edge) {
  kiln::append_key(key, static_cast<std::int64_t>(edge.node->serial));
  kiln::append_key(key, edge.index + 1);
}

}  // namespace

RunSignature::RunSignature(const std::shared_ptr<GraphStore>& graph, bool allows_file_ops,
                           std::span<const Output> feeds, std::span<const Output> fetches,
                           std::span<const Operation> targets, std::shared_ptr<GraphStore>& scratch)
    : allows_file_ops_(allows_file_ops) {
  std::shared_ptr<GraphStore> store = graph;
  const auto resolve = [&](const auto& handle) {
    const Resolved resolved = HandleAccess::resolve(handle);
    // The handle scratch(x) belongs to a scratch, but its node is the graph's. Only a node that is
    // itself in a scratch ties the run to that scratch.
    const auto joined = join_stores(resolved.edge.node->in_scratch ? store : graph, resolved);
    if (resolved.edge.node->in_scratch) store = joined;
    return resolved.edge;
  };
  std::vector<Edge> given;
  given.reserve(feeds.size());
  for (const Output& feed : feeds)
    check_can_feed_or_fetch(given.emplace_back(resolve(feed)), "feed");
  for (const Output& fetch : fetches) {
    check_can_feed_or_fetch(fetches_.emplace_back(resolve(fetch)), "fetch");
  }
  for (const Operation& target : targets) targets_.push_back(resolve(target).node);
  if (store != graph) scratch = store;

  feeds_ = given;
  std::sort(feeds_.begin(), feeds_.end(), comes_before);
  if (const auto twice = std::adjacent_find(feeds_.begin(), feeds_.end()); twice != feeds_.end()) {
    fail("the tensor '", printable(twice->name()), "' is fed twice");
  }
  for (const Edge& edge : given) {
    input_of_.push_back(std::lower_bound(feeds_.begin(), feeds_.end(), edge, comes_before) -
                        feeds_.begin());
  }
  std::sort(targets_.begin(), targets_.end(),
            [](const Node* a, const Node* b) { return a->serial < b->serial; });
  targets_.erase(std::unique(targets_.begin(), targets_.end()), targets_.end());
}

void RunSignature::refuse_missing_ops() const {
  RunQuery query{.fetches = fetches_, .targets = targets_};
  for (const Edge& feed : feeds_) query.fed[feed] = 0;
  refuse_in_session(find_needs(std::move(query)), allows_file_ops_);
}

void RunSignature::check_feed(std::size_t index, const Tensor& value) const {
  const Edge& edge = feeds_[input_of(index)];
  if (value.dtype() != edge.info().dtype || !value.has_value()) {
    refuse_missing_ops();
    fail("Cannot feed ", value.has_value() ? cat("a ", value.dtype(), " value") : "an empty Tensor",
         " for Tensor '", printable(edge.name()), "', which has dtype ", edge.info().dtype, ": ",
         edge.node->describe());
  }
  check_feed_shape(index, value.shape());
}

void RunSignature::check_feed_shape(std::size_t index, const Shape& shape) const {
  const Edge& edge = feeds_[input_of(index)];
  if (!shape.is_fully_defined() || !edge.info().shape.is_compatible_with(shape)) {
    refuse_missing_ops();
    fail("Cannot feed value of shape ", shape, " for Tensor '", printable(edge.name()),
         "', which has shape ", edge.info().shape, ": ", edge.node->describe());
  }
}

void RunSignature::write_key(const FeedForms& feeds, std::string& key) const {
  key.assign(1, kMarkOfRun);
  kiln::append_key(key, std::ssize(feeds_));
  kiln::append_key(key, std::ssize(fetches_));
  kiln::append_key(key, std::ssize(targets_));
  for (const Edge& feed : feeds_) append_key(key, feed);
  for (const Edge& fetch : fetches_) append_key(key, fetch);
  for (const Node* target : targets_) append_key(key, Edge{target, Edge::kWholeNode});
  feeds.flags.append_key(key);
  for (const Shape& shape : feeds.shapes) kiln::append_key(key, shape);
}

std::string RunSignature::family_key(const FedFlags& flags) const {
  std::string key;
  if (std::ranges::any_of(feeds_, has_open_shape)) write_key({{}, flags}, key);
  return key;
}

PlanRequest RunSignature::request(const FeedForms& feeds) const {
  PlanRequest request{.fetches = fetches_, .targets = targets_};
  for (std::size_t i = 0; i < feeds_.size(); ++i) {
    if (const std::optional<bool> flag = feeds.flags.value_of(i)) {
      request.inputs.push_back(
          {.edges = {feeds_[i]}, .info = TensorInfo::of_constant(Tensor::scalar(*flag))});
      continue;
    }
    request.inputs.push_back({.edges = {feeds_[i]},
                              .info = {.dtype = feeds_[i].info().dtype, .shape = feeds.shapes[i]},
                              .open = has_open_shape(feeds_[i])});
  }
  return request;
}

}  // namespace kiln
