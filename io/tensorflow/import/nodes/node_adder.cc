#include "io/tensorflow/import/nodes/node_adder.h"

#include <algorithm>
#include <utility>

#include "io/files/file.h"
#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/encoded_ragged.h"
#include "io/tensorflow/format/node_name.h"
#include "io/tensorflow/format/special_forms.h"
#include "io/tensorflow/format/tensor_proto.h"
#include "io/tensorflow/import/nodes/attr_check.h"
#include "io/tensorflow/import/nodes/effects.h"
#include "io/tensorflow/import/nodes/file_ops.h"
#include "io/tensorflow/import/nodes/list_constants.h"
#include "io/tensorflow/import/nodes/optionals.h"
#include "io/tensorflow/import/nodes/unsupported_outputs.h"
#include "runtime/base/flat_table.h"
#include "runtime/graph/handle_access.h"
#include "runtime/graph/on_demand.h"
#include "runtime/graph/scope_stacks.h"
#include "runtime/graph/tables.h"
#include "runtime/op/signature.h"

namespace kiln::io {
namespace {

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
    return param.dtypes.size() == 1 ? param.dtypes.first() : DType::kInvalid;
  }
  const tf::AttrValue* type = find_attr(def, param.type_attr);
  if (type == nullptr) return DType::kInvalid;
  const auto& list = type->list().type();
  return dtype_from_proto(index < list.size() ? list[index] : type->type());
}

// Whether the op, on a list of lists, knows the dtype of the inner lists. For an op that takes one
// out, only a file that Kiln wrote says so.
bool knows_inner_lists(const NodeSpec& spec) {
  const std::string& op = spec.op->name;
  if (op == "TensorListGetItem" || op == "TensorListPopBack") {
    return spec.attrs.has("_element_dtype");
  }
  if (op == "TensorListPushBack" || op == "TensorListSetItem") {
    return !spec.inputs.empty() && spec.inputs.back().info().is_list();
  }
  return op == "EmptyTensorList" || op == "TensorListReserve";
}

// "on string tensors", if Kiln has the op but not for these dtypes; else empty.
std::string unsupported_dtypes(const NodeSpec& spec) {
  const auto count = static_cast<int>(spec.inputs.size());
  for (int i = 0; i < count; ++i) {
    const DType dtype = spec.inputs[i].info().dtype;
    const Param* param = find_param(*spec.op, i, count);
    if (param == nullptr || accepted_dtypes(*spec.op, *param).contains(dtype)) continue;
    if (spec.inputs[i].info().is_list()) continue;
    return dtype == DType::kInvalid ? "on tensors of an unknown dtype"
                                    : cat("on ", dtype, " tensors");
  }
  for (const Attr& attr : spec.attrs) {
    if (attr.value.kind() != AttrValue::Kind::kDType || attr.name.starts_with('_')) continue;
    const DType dtype = attr.value.as_dtype();
    if (attr.name == "element_dtype" && dtype == DType::kVariant && knows_inner_lists(spec)) {
      continue;
    }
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
    if (spec.inputs[i].info().is_list() || table_behind(spec.inputs[i]) != nullptr) continue;
    const DType declared = declared_dtype(def, *param, i);
    const DType actual = spec.inputs[i].info().dtype;
    if (is_supported(declared) && declared != actual) {
      fail(describe(def), " takes ", declared, ", but its input ", quote(spec.inputs[i].name()),
           " is ", actual);
    }
  }
}

// Whether a node with the shared name of the variable or table `first` also has its type.
bool has_type_of_shared(const tf::NodeDef& def, const Node& first) {
  const auto dtype = [&](const char* attr) {
    return dtype_from_proto(attr_or_empty(def, attr).type());
  };
  if (is_table(first)) {
    const DType keys =
        first.inputs.empty() ? first.attrs.get_dtype("key_dtype") : first.inputs[0].info().dtype;
    return dtype("key_dtype") == keys &&
           dtype("value_dtype") == first.attrs.get_dtype("value_dtype");
  }
  const TensorInfo& held = *first.outputs[0];
  const tf::AttrValue& shape = attr_or_empty(def, "shape");
  return dtype("dtype") == held.dtype &&
         (!shape.has_shape() || held.shape.is_compatible_with(shape_from_proto(shape.shape())));
}

Unrunnable invalid(const std::string& fault) {
  return {.reason = cat("that is invalid (", fault, ")"), .fault = fault};
}

}  // namespace

const OpDef* NodeAdder::find_op(std::string_view type) const {
  const OpDef* op = change_.store().ops().find_for_user(type);
  // A file's If, Case and While name functions, where Kiln's ops of those names hold regions.
  const bool is_usable = op != nullptr && !op->traits.internal && !op->traits.has_regions;
  return is_usable ? op : nullptr;
}

const Node* NodeAdder::add(const tf::NodeDef& def, const Site& site, const Attrs& attrs,
                           InferOutputs infer) {
  const OpDef* op = find_op(def.op());
  if (const Node* list = def.op() == "Const" ? add_list_constant(*this, site, attrs) : nullptr) {
    return list;
  }
  // A dense table has constants as inputs.
  const auto is_constant = [](const Edge& edge) { return edge.info().value != nullptr; };
  const bool is_variable =
      op != nullptr && op->traits.is_variable && site.inputs.size() == op->inputs.size() &&
      std::ranges::all_of(site.inputs, is_constant) && refused_attrs(def).empty();
  return is_variable ? add_variable(def, site, attrs, infer) : add_node(def, site, attrs, infer);
}

const Node* NodeAdder::add_variable(const tf::NodeDef& def, Site site, const Attrs& attrs,
                                    InferOutputs infer) {
  // A variable belongs to the session, even if a branch or a loop's body names it.
  if (change_.store().scopes().current().region != nullptr) {
    const ScopeGuard outside =
        open_init_scope(HandleAccess::graph(change_.store().shared_from_this()));
    site.controls.clear();
    for (Edge& input : site.inputs) input = add_constant(site.part("key"), *input.info().value);
    return add_variable(def, std::move(site), attrs, infer);
  }
  const std::string key = variable_key(*find_op(def.op()), attrs, site.name);
  if (key.empty()) return add_node(def, site, attrs, infer);
  const Node*& first = shared_names_.variable(key);
  if (first == nullptr && import_.is_piece()) first = variable_of_pieces(change_.store(), key);
  if (first == nullptr || !first->runnable()) {
    first = add_node(def, site, attrs, infer);
    if (import_.is_piece()) share_with_later_pieces(change_, key, *first);
    return first;
  }

  if (!has_type_of_shared(def, *first)) {
    const std::string name = free_name(site);
    NodeSpec spec = spec_at(site, name);
    spec.op = change_.unsupported_op(
        def.op(), invalid(cat(describe(def), " has the shared_name of ", first->describe(),
                              ", but another dtype or shape")));
    spec.attrs = attrs;
    spec.outputs = {{.dtype = DType::kResource}};
    return change_.add_node(std::move(spec));
  }
  site.inputs = {{first, 0}};
  const Node* alias = add_identity(site);
  return site.controls.empty() ? first : alias;
}

const Node* NodeAdder::add_node(const tf::NodeDef& def, const Site& site, const Attrs& attrs,
                                InferOutputs infer) {
  const OpDef* op = find_op(def.op());
  Unrunnable why{.reason = op != nullptr && op->traits.is_custom ? refused_output_order(def)
                                                                 : refused_attrs(def)};
  if (why.reason.empty() && passes_optional(def, site.inputs)) return add_identity(site);
  const std::string name = free_name(site);
  NodeSpec spec = spec_at(site, name);
  spec.op = op;
  spec.attrs = attrs;
  shared_names_.rename(spec.attrs, def.name(), name);
  if (spec.op != nullptr && why.reason.empty()) {
    if (site.in_function && only_reads(spec)) spec.attrs.set(kOnDemand, true);
    if (const Node* node = try_runnable(def, spec, why)) return node;
  }
  spec.op = change_.unsupported_op(def.op(), why);
  spec.outputs = infer();
  if (site.in_function && only_reads(spec)) spec.attrs.set(kOnDemand, true);
  // In a branch or a loop, a run leaves out the inputs of an unrunnable node. A file op may need
  // them, so it also waits for a node that takes them.
  if (mark_file_op(spec) && change_.store().scopes().current().region != nullptr) {
    spec.controls.push_back(add_identity(site.part("inputs", site.inputs)));
  }
  return change_.add_node(std::move(spec));
}

// Adds the node, or returns null and says in `why` what keeps Kiln from running it.
const Node* NodeAdder::try_runnable(const tf::NodeDef& def, NodeSpec spec, Unrunnable& why) {
  use_strings_for_variants(spec, [&] {
    if (!decodes_ragged_) decodes_ragged_ = decodes_ragged(file_nodes_, import_.library);
    return *decodes_ragged_;
  });
  spec.attrs = without_derived(std::move(spec.attrs), *spec.op);
  to_kiln_form(spec, change_.store().ops());
  if (def.op().starts_with("InitializeTableFromTextFile") || def.op() == "ReadFile") {
    spec.attrs.set(AssetFolder::kAttr, import_.assets);
  }
  if (def.op() == "TensorSummary") {
    spec.attrs.set(NodeName::kAttr, std::make_shared<NodeName>(spec.name));
  }
  why.reason = unsupported_dtypes(spec);
  if (!why.reason.empty()) return nullptr;
  const std::vector<Edge> inputs = spec.inputs;
  try {
    check_declared_dtypes(def, spec);
    return change_.add_node(std::move(spec));
  } catch (const UnimplementedError& error) {
    why.reason = cat("in this form (", error.what(), ")");
  } catch (const InvalidArgumentError& error) {
    const auto opaque =
        std::ranges::find_if(inputs, [](const Edge& edge) { return !edge.node->runnable(); });
    if (opaque != inputs.end()) {
      // Too little is known of that input to blame the file: it may stand for a variable.
      why.reason = cat("on the output of ", printable(opaque->node->op->name));
      return nullptr;
    }
    if (follows_input_map(inputs)) throw;
    why = invalid(error.what());
  }
  return nullptr;
}

// Whether a node at the top level depends on a tensor of the input map. If such a node is invalid,
// the map is the likely cause, so the import fails at once.
bool NodeAdder::follows_input_map(const std::vector<Edge>& inputs) const {
  if (import_.bindings.empty() || import_.is_piece() ||
      change_.store().scopes().current().region != nullptr) {
    return false;
  }
  HashSet<const Node*> seen;
  for (std::vector<Edge> pending = inputs; !pending.empty();) {
    const Node* node = pending.back().node;
    pending.pop_back();
    if (!change_.added(node)) return true;
    if (seen.insert(node).second) {
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
    }
  }
  return false;
}

const Node* NodeAdder::add_unsupported(std::string_view type, std::string_view reason,
                                       const Site& site, Attrs attrs,
                                       std::vector<TensorInfo> outputs) {
  const std::string name = free_name(site);
  NodeSpec spec = spec_at(site, name);
  spec.op = change_.unsupported_op(type, {.reason = std::string(reason)});
  spec.attrs = std::move(attrs);
  spec.outputs = std::move(outputs);
  return change_.add_node(std::move(spec));
}

const Node* NodeAdder::add_op(std::string_view type, const Site& site, Attrs attrs) {
  const std::string name = free_name(site);
  NodeSpec spec = spec_at(site, name);
  spec.op = &change_.store().ops().get(type);
  spec.attrs = std::move(attrs);
  return change_.add_node(std::move(spec));
}

const Node* NodeAdder::add_checked_op(std::string_view type, const Site& site, Attrs attrs,
                                      std::vector<TensorInfo> outputs) {
  try {
    return add_op(type, site, attrs);
  } catch (const InvalidArgumentError& error) {
    Node node;
    node.op = &change_.store().ops().get(type);
    node.inputs.assign(site.inputs.begin(), site.inputs.end());
    attrs.add_missing(derived_attrs(node));  // An export needs them.
    const std::string name = free_name(site);
    NodeSpec spec = spec_at(site, name);
    spec.op = change_.unsupported_op(type, invalid(error.what()));
    spec.attrs = std::move(attrs);
    spec.outputs = std::move(outputs);
    return change_.add_node(std::move(spec));
  }
}

Edge NodeAdder::add_constant(const Site& site, const Tensor& value) {
  return {add_op("Const", site, {{"dtype", value.dtype()}, {"value", value}}), 0};
}

Edge NodeAdder::add_element_shape(const Site& list_op, const Shape& shape) {
  return add_constant(list_op.part("element_shape"), shape_as_tensor(shape));
}

const Node* NodeAdder::add_identity(const Site& site, Attrs attrs) {
  const std::vector<Edge>& inputs = site.inputs;
  if (inputs.empty()) return add_op("NoOp", site, std::move(attrs));
  if (inputs.size() > 1) return add_op("IdentityN", site, std::move(attrs));
  if (can_be_passed_on(inputs[0])) return add_op("Identity", site, std::move(attrs));
  const TensorInfo output{.dtype = file_dtype(inputs[0]), .shape = inputs[0].info().shape};
  attrs.set("T", output.dtype);
  return add_unsupported("Identity", cat("on ", output.dtype, " tensors"), site, std::move(attrs),
                         {output});
}

Edge NodeAdder::add_filler(const Site& site, const TensorInfo& info) {
  Site filler = site;
  if (info.is_list()) {
    filler.inputs = {add_element_shape(site, info.shape),
                     add_constant(site.part("max_num_elements"), Tensor::scalar(-1))};
    return {add_op("EmptyTensorList", filler, {{"element_dtype", info.dtype}}), 0};
  }
  if (!is_supported(info.dtype)) {
    return {add_unsupported("Placeholder", cat("on ", info.dtype, " tensors"), site,
                            {{"dtype", info.dtype}}, {{.dtype = info.dtype, .shape = info.shape}}),
            0};
  }
  // The known sizes are kept, so that the result of the two branches still has them.
  std::vector<std::int64_t> dims(info.shape.begin(), info.shape.end());
  std::ranges::replace(dims, kAny, 0);
  filler.inputs = {
      add_constant(site.part("dims"), Tensor::of<std::int64_t>({std::ssize(dims)}, dims)),
      add_constant(site.part("value"), Tensor::scalar(0).converted(info.dtype))};
  return {add_op("Fill", filler), 0};
}

Edge NodeAdder::conform(Edge edge, const TensorInfo& wanted) {
  const bool wants_list = wanted.is_list();
  if (has_known_type(edge) || has_type_of(edge, wanted)) return edge;
  const TensorInfo info{.dtype = wanted.dtype,
                        .kind = wants_list ? wanted.kind : TensorInfo::Kind::kValue,
                        .shape = wanted.shape};
  return {add_unsupported("Identity", cat("on the output of ", printable(edge.node->op->name)),
                          {.name = "Identity", .inputs = {edge}},
                          {{"T", wants_list ? DType::kVariant : wanted.dtype}}, {info}),
          0};
}

ScopeGuard NodeAdder::reopen(Region& region) const {
  return open_scope(HandleAccess::graph(change_.store().shared_from_this()),
                    {.clears_controls = true, .region = &region});
}

bool NodeAdder::is_in_file(std::string_view name) {
  if (file_names_.empty()) {
    file_names_ = table_with_room_for<decltype(file_names_)>(file_nodes_.size());
    for (const tf::NodeDef& def : file_nodes_) file_names_.insert(def.name());
  }
  return file_names_.contains(name);
}

// A suffix must not give a name that a later node of the file has.
std::string NodeAdder::free_name(const Site& site) {
  const GraphStore& store = change_.store();
  std::string wanted = cat(import_.prefix, site.name);
  if (store.find(wanted) == nullptr && (site.owns_name || !is_in_file(site.name))) return wanted;
  std::int64_t& suffix = next_suffixes_.try_emplace(site.name, import_.first_suffix).first->second;
  for (;; ++suffix) {
    std::string candidate = cat(wanted, "_", suffix);
    if (!is_in_file(cat(site.name, "_", suffix)) && store.find(candidate) == nullptr) {
      renamed_[candidate] = site.name;
      return candidate;
    }
  }
}

NodeSpec NodeAdder::spec_at(const Site& site, const std::string& name) const {
  return {.name = name,
          .naming = NodeSpec::Naming::kAbsolute,
          .inputs = site.inputs,
          .controls = site.controls,
          .source = import_.source,
          .location = import_.line_of(site.name)};
}

NodeSpec NodeAdder::owner_spec_at(const Site& site, const std::string& name) const {
  NodeSpec spec = spec_at(site, name);
  spec.attrs.set(kOnDemand, true);
  return spec;
}

void NodeAdder::list_renamed(const std::vector<const Node*>& nodes, NodesByName& named) const {
  if (renamed_.empty()) return;
  std::vector<std::pair<const Node*, std::string_view>> suffixed;
  for (const Node* node : nodes) {
    const auto renamed = renamed_.find(node->name);
    if (renamed == renamed_.end()) continue;
    const std::string& wanted = renamed->second;
    suffixed.emplace_back(node, wanted);
    const Node* rival = named.find(wanted);
    if (rival == nullptr || renamed_.contains(rival->name)) named.list(wanted, node);
  }
  // The name with the suffix finds a node only if the name that it wanted finds another.
  for (const auto& [node, wanted] : suffixed) {
    if (named.find(wanted) == node) named.list(node->name.substr(import_.prefix.size()), nullptr);
  }
}

DType dtype_taken(const tf::NodeDef& def, const OpDef* op, int position, int count) {
  if (op == nullptr) return unsupported_input_dtype(def, position);
  const Param* param = find_param(*op, position, count);
  if (param == nullptr) return DType::kInvalid;
  return declared_dtype(def, *param, position - static_cast<int>(param - op->inputs.data()));
}

}  // namespace kiln::io
