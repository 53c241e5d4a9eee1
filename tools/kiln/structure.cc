#include "structure.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>

#include <numeric>
#include <string>

#include "bloat.h"

namespace kiln::cli {
namespace {

std::size_t hash_of_shape(const Shape& shape) {
  std::size_t hash = absl::HashOf(shape.rank());
  for (const std::int64_t size : shape) hash = absl::HashOf(hash, size);
  return hash;
}

std::size_t hash_of_elements(const Tensor& tensor) {
  std::size_t hash = absl::HashOf(tensor.dtype(), hash_of_shape(tensor.shape()));
  if (tensor.dtype() == DType::kString) {
    for (const auto text : tensor.values<std::string_view>()) hash = absl::HashOf(hash, text);
    return hash;
  }
  return absl::HashOf(
      hash, std::string_view(static_cast<const char*>(tensor.data()), tensor.byte_size()));
}

Role role_of_constant(const Tensor& value) {
  constexpr std::int64_t kMostSettings = 8;  // As many as a shape or a slice may need.
  constexpr std::size_t kLongestText = 1024;
  if (value.num_elements() > kMostSettings) return Role::kData;
  if (value.dtype() == DType::kInt32 || value.dtype() == DType::kInt64) return Role::kIndex;
  if (value.dtype() == DType::kString) {
    for (const auto text : value.values<std::string_view>()) {
      if (text.size() > kLongestText) return Role::kData;
    }
  }
  return Role::kSetting;
}

// Batches and images differ in size, so only the rank belongs to a constant's form.
Vertex describe_constant(const Node& node, const Tensor& value) {
  const std::size_t form = absl::HashOf(value.dtype(), value.shape().rank());
  const std::size_t elements = hash_of_elements(value);
  const Role role = role_of_constant(value);
  return {&node, form, form, role == Role::kIndex ? elements : form, elements, role};
}

bool is_source(const Node& node) {
  if (node.is_variable || node.op == "PlaceholderWithDefault") return true;
  return !node.takes_tensors() && node.op != "NoOp" && node.op != "_Arg";
}

Vertex describe_source(const Node& node) {
  std::size_t form = absl::HashOf(node.op);
  for (const Output& output : node.operation.outputs()) {
    form = absl::HashOf(form, output.element_dtype(), hash_of_shape(output.element_shape()));
  }
  const std::size_t identity = absl::HashOf(node.position);
  Role role = node.op.starts_with("Placeholder") ? Role::kPlaceholder : Role::kOtherSource;
  if (node.is_variable) role = Role::kVariable;
  return {&node, form, identity, identity, identity, role, node.is_variable, !node.is_variable};
}

bool draws_at_random(std::string_view op) {
  return op.starts_with("Random") || op.ends_with("TruncatedNormal") || op == "Multinomial";
}

// Makes the vertices, each after those of its inputs.
class VertexMaker {
 public:
  VertexMaker(const std::vector<Vertex>& made, const std::vector<Id>& ids)
      : made_(made), ids_(ids) {}

  // `all_inputs` are as Structure::inputs() gives them.
  Vertex make(const Node& node, std::span<const Id> all_inputs) {
    if (const Tensor value = constant_of(node); value.has_value()) {
      return make_constant(node, value);
    }
    if (is_source(node)) return describe_source(node);
    const std::size_t op = absl::HashOf(node.op);
    Vertex vertex = {&node, op, op, op,
                     draws_at_random(node.op) ? absl::HashOf(node.position) : op};
    std::size_t present = 0;
    for (const Input& input : node.inputs) {
      if (ids_[input.producer] == kNoId) {
        mix_in(vertex, fed_tensor(input), input.index);
      } else {
        mix_in(vertex, made_[all_inputs[present++]], input.index);
      }
    }
    for (const Id end : all_inputs.subspan(present)) mix_in(vertex, made_[end], Input::kControl);
    if (all_inputs.empty()) return vertex;
    const Vertex& first = made_[all_inputs[0]];
    if (node.op == "Identity" && first.role == Role::kData) {
      vertex.role = Role::kFrozenWeight;
      vertex.expression = vertex.indexed = vertex.value;
      vertex.needs_weights = true;
    }
    if (vertex.summarizes()) mix_in_tag(vertex, constant_of(*first.node));
    return vertex;
  }

 private:
  // The calls of a function share its constants, which are then neither stored nor read again.
  Vertex make_constant(const Node& node, const Tensor& value) {
    if (role_of_constant(value) != Role::kData) return describe_constant(node, value);
    const auto [first, is_new] = data_.try_emplace(value.data(), made_.size());
    if (is_new) return describe_constant(node, value);
    Vertex shared = made_[first->second];
    shared.node = &node;
    shared.role = Role::kSetting;
    return shared;
  }

  // What stands for a node that --feed has cut off.
  static Vertex fed_tensor(const Input& input) {
    const std::size_t identity = absl::HashOf(input.producer);
    return {.expression = identity, .indexed = identity, .value = identity, .needs_input = true};
  }

  static void mix_in(Vertex& vertex, const Vertex& input, int index) {
    vertex.form = absl::HashOf(vertex.form, input.form, index);
    vertex.expression = absl::HashOf(vertex.expression, input.expression, index);
    vertex.indexed = absl::HashOf(vertex.indexed, input.indexed, index);
    vertex.value = absl::HashOf(vertex.value, input.value, index);
    vertex.needs_weights = vertex.needs_weights || input.needs_weights;
    vertex.needs_input = vertex.needs_input || input.needs_input;
  }

  // Only their tags tell apart the summaries of numbers that a program feeds or computes itself.
  // TensorFlow gives a suffix to a tag that is taken, so "loss_1" after "loss" is the same one.
  void mix_in_tag(Vertex& summary, const Tensor& tags) {
    if (tags.dtype() != DType::kString || tags.num_elements() != 1) return;
    const auto tag = tags.item<std::string>();
    const std::string stem = without_suffixes(tag);
    const std::string& meant = *tags_.insert(tags_.contains(stem) ? stem : tag).first;
    summary.form = absl::HashOf(summary.form, meant);
    if (!summary.is_fixed()) return;
    summary.expression = absl::HashOf(summary.expression, meant);
    summary.indexed = absl::HashOf(summary.indexed, meant);
  }

  const std::vector<Vertex>& made_;
  const std::vector<Id>& ids_;
  absl::flat_hash_set<std::string> tags_;
  absl::flat_hash_map<const void*, std::size_t> data_;  // The first vertex that holds each.
};

}  // namespace

bool Vertex::summarizes() const {
  return node->op != "MergeSummary" &&
         (node->op.ends_with("Summary") || node->op.ends_with("SummaryV2"));
}

Tensor constant_of(const Node& node) {
  if (node.op != "Const" || !node.runnable) return {};
  return node.operation.attributes().get_tensor("value");
}

Structure::Structure(const Nodes& nodes) {
  std::vector<Id> ids(position_limit(nodes), kNoId);  // By position.
  for (Id id = 0; id < std::ssize(nodes); ++id) ids[nodes[id]->position] = id;
  link_inputs(nodes, ids);
  vertices_.reserve(nodes.size());
  VertexMaker maker(vertices_, ids);
  for (const Node* node : nodes) vertices_.push_back(maker.make(*node, inputs(size())));
  link_consumers();
}

void Structure::link_inputs(const Nodes& nodes, const std::vector<Id>& ids) {
  // The nodes of a branch or a loop come before the node that owns them.
  absl::flat_hash_map<int, std::vector<Id>> unowned;  // By depth.
  std::vector<bool> is_consumed(nodes.size());
  for (const Node* node : nodes) {
    for (const Input& input : node->inputs) {
      const Id producer = ids[input.producer];
      if (producer == kNoId) continue;
      inputs_.ends.push_back(producer);
      is_consumed[producer] = true;
    }
    const int depth = node->operation.depth();
    if (node->op == "If" || node->op == "Case" || node->op == "While") {
      for (const Id inner : unowned[depth + 1]) {
        if (!is_consumed[inner]) inputs_.ends.push_back(inner);
      }
      unowned.erase(depth + 1);
    }
    if (depth > 0) unowned[depth].push_back(ids[node->position]);
    inputs_.starts.push_back(inputs_.ends.size());
  }
}

void Structure::link_consumers() {
  std::vector<std::size_t>& starts = consumers_.starts;
  starts.assign(vertices_.size() + 1, 0);
  for (const Id input : inputs_.ends) ++starts[input + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  std::vector<std::size_t> next = starts;
  consumers_.ends.resize(inputs_.ends.size());
  for (Id id = 0; id < size(); ++id) {
    for (const Id input : inputs(id)) consumers_.ends[next[input]++] = id;
  }
}

}  // namespace kiln::cli
