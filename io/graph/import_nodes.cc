#include "io/graph/import_nodes.h"

#include <absl/container/flat_hash_set.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "io/files/file.h"
#include "io/graph/attr_proto.h"
#include "io/graph/back_edges.h"
#include "io/graph/tensor_proto.h"
#include "io/graph/unsupported_outputs.h"
#include "runtime/graph/signature.h"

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

// Checks all the constants before any is allocated.
void check_implied_bytes(const NodeDefs& defs) {
  std::uint64_t total = 0;
  for (const tf::NodeDef& def : defs) {
    try {
      for (const tf::AttrEntry& attr : def.attr()) {
        const tf::TensorProto& tensor = attr.value().tensor();
        if (!is_supported(dtype_from_proto(tensor.dtype()))) continue;
        total += std::min(implied_bytes(tensor), kMaxImpliedBytes + 1);
        if (total <= kMaxImpliedBytes) continue;
        throw ResourceExhaustedError(
            cat("with this one of shape ", shape_from_proto(tensor.tensor_shape()),
                ", the constants that repeat a value are past the limit of 4 GiB"));
      }
    } catch (Error& error) {
      error.add_context(describe(def));
      throw;
    }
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

Attrs without_derived(Attrs attrs, const OpDef& op) {
  attrs.erase("_output_shapes");
  for (const Param& param : op.inputs) {
    if (param.type_attr != nullptr) attrs.erase(param.type_attr);
    if (param.count_attr != nullptr) attrs.erase(param.count_attr);
  }
  return attrs;
}

// Null if the op does not take `count` inputs, which adding the node reports.
const Param* find_param(const OpDef& op, int index, int count) {
  try {
    return &param_of(op, index, count);
  } catch (const InvalidArgumentError&) {
    return nullptr;
  }
}

// The dtype that a node's attributes or its signature give its input; kInvalid if neither does.
DType declared_dtype(const tf::NodeDef& def, const Param& param, int index) {
  if (param.type_attr == nullptr) {
    for (const DType dtype : {DType::kFloat32, DType::kInt32, DType::kInt64, DType::kFloat64,
                              DType::kUInt8, DType::kBool}) {
      if (param.dtypes.bits == DTypeSet::of({dtype}).bits) return dtype;
    }
    return DType::kInvalid;
  }
  const tf::AttrValue* type = find_attr(def, param.type_attr);
  if (type == nullptr) return DType::kInvalid;
  const auto& list = type->list().type();
  return dtype_from_proto(index < list.size() ? list[index] : type->type());
}

// "on string tensors", if Kiln has the op but not for these dtypes; else empty.
std::string unsupported_dtypes(const NodeSpec& spec) {
  const auto count = static_cast<int>(spec.inputs.size());
  for (int i = 0; i < count; ++i) {
    const DType dtype = spec.inputs[i].info().dtype;
    const Param* param = find_param(*spec.op, i, count);
    if (param == nullptr || param->dtypes.contains(dtype)) continue;
    return dtype == DType::kInvalid ? "on tensors of an unknown dtype"
                                    : cat("on ", dtype, " tensors");
  }
  for (const Attr& attr : spec.attrs) {
    if (attr.value.kind() != AttrValue::Kind::kDType || attr.name.starts_with('_')) continue;
    const DType dtype = attr.value.as_dtype();
    if (dtype != DType::kInvalid && !is_supported(dtype)) return cat("on ", dtype, " tensors");
  }
  return {};
}

// A node whose inputs differ from its type attributes would compute in another dtype than it says.
void check_declared_dtypes(const tf::NodeDef& def, const NodeSpec& spec) {
  const auto count = static_cast<int>(spec.inputs.size());
  for (int i = 0; i < count; ++i) {
    const Param* param = find_param(*spec.op, i, count);
    if (param == nullptr || (param->is_list && param->count_attr == nullptr)) continue;
    const DType declared = declared_dtype(def, *param, i);
    const DType actual = spec.inputs[i].info().dtype;
    if (is_supported(declared) && declared != actual) {
      fail(describe(def), " takes ", declared, ", but its input ", quote(spec.inputs[i].name()),
           " is ", actual);
    }
  }
}

class Importer {
 public:
  Importer(Change& change, NodeDefs& defs, const NodeImport& import)
      : change_(change),
        defs_(defs),
        import_(import),
        sorted_(sort_nodes(defs, import.bindings)),
        added_(defs.size()) {}

  NodesByName run() {
    check_implied_bytes(defs_);
    for (const int place : sorted_.order) {
      modernize_shape(defs_[place], import_.producer);
      added_[place] = add(place);
      google::protobuf::RepeatedPtrField<tf::AttrEntry>().Swap(defs_[place].mutable_attr());
    }
    for (const auto& [place, back_edges] : loops_) close_loop(place, *back_edges);
    NodesByName nodes;
    nodes.reserve(defs_.size());
    for (int i = 0; i < defs_.size(); ++i) nodes.emplace(defs_[i].name(), added_[i]);
    return nodes;
  }

 private:
  const OpDef* find_op(const tf::NodeDef& def) const {
    const OpDef* op = change_.store().ops().find(def.op());
    return op != nullptr && !op->traits.internal ? op : nullptr;
  }

  const Node* add(int place) {
    const tf::NodeDef& def = defs_[place];
    const std::string name = free_name(def.name());
    NodeSpec spec{.op = find_op(def),
                  .name = name,
                  .naming = NodeSpec::Naming::kAbsolute,
                  .attrs = attrs_of(def),
                  .source = import_.source};
    // TensorFlow would take two variables with one shared name for the same.
    if (name != def.name() && spec.attrs.has("shared_name")) spec.attrs.set("shared_name", name);
    const bool has_back_edges = connect(place, spec);
    std::string reason;
    if (spec.op != nullptr && !has_back_edges) {
      if (const Node* node = try_runnable(def, spec, reason)) return node;
    }
    spec.op = change_.unsupported_op(def.op(), reason);
    spec.outputs = outputs_of_unsupported(place);
    return change_.add_node(std::move(spec));
  }

  // Null, with the reason, for a valid node that Kiln cannot run.
  const Node* try_runnable(const tf::NodeDef& def, NodeSpec spec, std::string& reason) {
    spec.attrs = without_derived(std::move(spec.attrs), *spec.op);
    reason = unsupported_dtypes(spec);
    if (!reason.empty()) return nullptr;
    const auto opaque =
        std::ranges::find_if(spec.inputs, [](const Edge& edge) { return !edge.node->runnable(); });
    const Node* opaque_input = opaque != spec.inputs.end() ? opaque->node : nullptr;
    try {
      check_declared_dtypes(def, spec);
      return change_.add_node(std::move(spec));
    } catch (const UnimplementedError& error) {
      reason = cat("in this form (", error.what(), ")");
    } catch (const InvalidArgumentError&) {
      // Too little is known of that input to blame the file: it may stand for a variable.
      if (opaque_input == nullptr) throw;
      reason = cat("on the output of ", printable(opaque_input->op->name));
    }
    return nullptr;
  }

  // Returns whether the node has back edges.
  bool connect(int place, NodeSpec& spec) {
    bool has_back_edges = false;
    for (const InputRef& input : sorted_.inputs[place]) {
      if (input.back_edge) {
        has_back_edges = true;
      } else if (input.is_control()) {
        spec.controls.push_back(edge_of(input, place).node);
      } else {
        spec.inputs.push_back(edge_of(input, place));
      }
    }
    if (has_back_edges) {
      loops_.emplace_back(place, std::make_shared<BackEdges>());
      spec.attrs.set(BackEdges::kAttr, loops_.back().second);
    }
    return has_back_edges;
  }

  void close_loop(int place, BackEdges& back_edges) const {
    int position = 0;
    for (const InputRef& input : sorted_.inputs[place]) {
      if (input.back_edge) back_edges.inputs.push_back({position, edge_of(input, place)});
      if (!input.is_control()) ++position;
    }
  }

  Edge edge_of(const InputRef& input, int consumer) const {
    if (input.node == InputRef::kBound) return input.bound;
    const Node* node = added_[input.node];
    if (input.index >= std::ssize(node->outputs)) {
      fail(describe(defs_[consumer]), " takes output ", input.index, " of ",
           describe(defs_[input.node]), ", which has ", node->outputs.size());
    }
    return {node, input.index};
  }

  // A suffix must not take the name of a node that is still to come.
  std::string free_name(const std::string& name) {
    const GraphStore& store = change_.store();
    std::string wanted = cat(import_.prefix, name);
    if (store.find(wanted) == nullptr) return wanted;
    if (file_names_.empty()) {
      for (const tf::NodeDef& def : defs_) file_names_.insert(def.name());
    }
    for (std::int64_t suffix = import_.first_suffix;; ++suffix) {
      std::string candidate = cat(wanted, "_", suffix);
      if (!file_names_.contains(cat(name, "_", suffix)) && store.find(candidate) == nullptr) {
        return candidate;
      }
    }
  }

  std::vector<TensorInfo> outputs_of_unsupported(int place) {
    const tf::NodeDef& def = defs_[place];
    const tf::OpDef* definition = nullptr;
    if (import_.definitions != nullptr) {
      const auto found = import_.definitions->find(def.op());
      if (found != import_.definitions->end()) definition = found->second;
    }
    if (definition == nullptr && uses_.empty()) collect_uses();
    try {
      return unsupported_outputs(def, definition,
                                 uses_.empty() ? std::span<const OutputUse>() : uses_[place]);
    } catch (Error& error) {
      error.add_context(describe(def));
      throw;
    }
  }

  void collect_uses() {
    uses_.resize(defs_.size());
    for (int place = 0; place < defs_.size(); ++place) {
      const auto& inputs = sorted_.inputs[place];
      const auto count = static_cast<int>(std::ssize(inputs) -
                                          std::ranges::count_if(inputs, &InputRef::is_control));
      int position = 0;
      for (const InputRef& input : inputs) {
        if (input.is_control()) continue;
        const DType dtype = dtype_taken(defs_[place], position++, count);
        if (input.node != InputRef::kBound) uses_[input.node].push_back({input.index, dtype});
      }
    }
  }

  DType dtype_taken(const tf::NodeDef& def, int position, int count) const {
    const OpDef* op = find_op(def);
    if (op == nullptr) return position == 0 ? declared_dtype(def, input("T"), 0) : DType::kInvalid;
    const Param* param = find_param(*op, position, count);
    return param != nullptr ? declared_dtype(def, *param, position) : DType::kInvalid;
  }

  Change& change_;
  NodeDefs& defs_;
  const NodeImport& import_;
  const SortedNodes sorted_;
  std::vector<const Node*> added_;
  std::vector<std::pair<int, std::shared_ptr<BackEdges>>> loops_;
  // These two are filled when first needed.
  absl::flat_hash_set<std::string_view> file_names_;
  std::vector<absl::InlinedVector<OutputUse, 2>> uses_;
};

}  // namespace

NodesByName import_nodes(Change& change, NodeDefs& nodes, const NodeImport& import) {
  return Importer(change, nodes, import).run();
}

Edge find_edge(const NodesByName& nodes, std::string_view name) {
  const TensorName parsed = TensorName::parse(name);
  const auto found = nodes.find(std::string(parsed.node));
  if (found == nodes.end()) return {};
  if (parsed.node == name) return {found->second, Edge::kWholeNode};
  return parsed.index < std::ssize(found->second->outputs) ? Edge{found->second, parsed.index}
                                                           : Edge{};
}

}  // namespace kiln::io
