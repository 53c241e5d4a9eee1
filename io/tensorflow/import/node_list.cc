#include "io/tensorflow/import/node_list.h"

#include <algorithm>

#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/back_edges.h"
#include "io/tensorflow/format/tensor_proto.h"
#include "io/tensorflow/import/nodes/attr_check.h"

namespace kiln::io {
namespace {

constexpr int kLastProducerWithoutScalarShapes = 21;
constexpr std::uint64_t kMaxImpliedBytes = std::uint64_t{4} << 30;

// Old files had no way to tell a scalar from an unknown shape.
void modernize_shape(tf::NodeDef& def, int producer) {
  const bool ambiguous = def.op() == "Variable" || (def.op() == "Placeholder" &&
                                                    producer <= kLastProducerWithoutScalarShapes);
  if (!ambiguous) return;
  const tf::AttrValue* shape = find_attr(def, "shape");
  if (shape == nullptr || shape->shape().dim().empty()) set_attr(def, "shape", Shape::unknown());
}

// Adds the size of the node's constants to `total`, and throws if that is too much.
void check_implied_bytes(const tf::NodeDef& def, const GraphBudget& budget, std::uint64_t& total) {
  const bool budgeted = budget.bytes != 0 && budget.bytes < kMaxImpliedBytes;
  try {
    for (const tf::AttrEntry& attr : def.attr()) {
      const tf::TensorProto& tensor = attr.value().tensor();
      if (!is_supported(dtype_from_proto(tensor.dtype()))) continue;
      total += std::min(implied_bytes(tensor), kMaxImpliedBytes + 1);
      if (total <= (budgeted ? budget.bytes : kMaxImpliedBytes)) continue;
      throw ResourceExhaustedError(cat(
          "with this one of shape ", shape_from_proto(tensor.tensor_shape()),
          ", the constants that repeat a value are past ",
          budgeted ? "the graph's budget of " + format_bytes(budget.bytes) : "the limit of 4 GiB"));
    }
  } catch (Error& error) {
    error.add_context(describe(def));
    throw;
  }
}

Attrs attrs_of(const tf::NodeDef& def) {
  Attrs attrs;
  try {
    for (const tf::AttrEntry& attr : def.attr()) {
      // "_class" only places nodes on devices, and names others, which an import may rename.
      if (attr.key() == "_class" || attr.key() == BackEdges::kAttr) continue;
      attrs.set(attr.key(), attr_from_proto(attr.value()));
    }
  } catch (Error& error) {
    error.add_context(describe(def));
    throw;
  }
  return attrs;
}

}  // namespace

NodeList::NodeList(NodeDefs& defs, const NodeAdder& adder, const Bindings& bindings,
                   std::uint64_t& implied_bytes)
    : defs_(defs), adder_(adder), sorted_(sort_nodes(defs, bindings)), attrs_(defs.size()) {
  for (tf::NodeDef& def : defs) {
    // All the constants are checked here, before any is allocated.
    check_implied_bytes(def, adder.change().budget(), implied_bytes);
    modernize_shape(def, adder.import().producer);
    erase_newer_defaults(def, adder.import().definitions);
  }
  if (has_flat_control_flow(defs)) structure_ = find_structure(defs, sorted_);
}

const Attrs& NodeList::attrs(int place) {
  if (!attrs_[place]) {
    attrs_[place] = attrs_of(defs_[place]);
    if (defs_[place].op() == "Const") {
      google::protobuf::RepeatedPtrField<tf::AttrEntry> kept;
      for (tf::AttrEntry& attr : *defs_[place].mutable_attr()) {
        if (attr.key() != "value") kept.Add(std::move(attr));
      }
      kept.Swap(defs_[place].mutable_attr());
    }
  }
  return *attrs_[place];
}

void NodeList::add_weights(const Weights& weights) {
  for (int place = 0; place < size() && !weights.empty(); ++place) {
    const auto weight = weights.find(defs_[place].name());
    if (weight == weights.end()) continue;
    Attrs with_value = attrs(place);
    with_value.set("value", weight->second);
    attrs_[place] = std::move(with_value);
  }
}

void NodeList::release(int place) {
  attrs_[place].reset();
  google::protobuf::RepeatedPtrField<tf::AttrEntry>().Swap(defs_[place].mutable_attr());
}

std::vector<TensorInfo> NodeList::guess_outputs(int place) {
  const tf::NodeDef& def = defs_[place];
  const tf::OpDef* definition = definition_in_file(adder_.import().definitions, def.op());
  if (definition == nullptr && uses_.empty()) collect_uses();
  try {
    return unsupported_outputs(def, definition,
                               uses_.empty() ? std::span<const OutputUse>() : uses_[place]);
  } catch (Error& error) {
    error.add_context(describe(def));
    throw;
  }
}

void NodeList::collect_uses() {
  uses_.resize(defs_.size());
  for (const auto& [place, use] : results_) uses_[place].push_back(use);
  for (int place = 0; place < defs_.size(); ++place) {
    const auto& inputs = sorted_.inputs[place];
    const auto count =
        static_cast<int>(std::ssize(inputs) - std::ranges::count_if(inputs, &InputRef::is_control));
    int position = 0;
    for (const InputRef& input : inputs) {
      if (input.is_control()) continue;
      const DType dtype =
          dtype_taken(defs_[place], adder_.find_op(defs_[place].op()), position++, count);
      if (input.node != InputRef::kBound) uses_[input.node].push_back({input.index, dtype});
    }
  }
}

}  // namespace kiln::io
