#include "ops/common/builder.h"

#include <algorithm>
#include <cstring>

#include "kiln/scopes.h"
#include "ops/common/intent.h"
#include "ops/common/operand_access.h"
#include "runtime/graph/handle_access.h"
#include "runtime/op/signature.h"
#include "runtime/tensor/tensor_ints.h"

namespace kiln {
namespace {

constexpr std::size_t kMostInputsDescribed = 4;

// "AddV2(a, b)".
std::string describe_call(std::string_view type, const OperandList& inputs) {
  std::string text = cat(type, "(");
  for (std::size_t i = 0; i < std::min(inputs.size(), kMostInputsDescribed); ++i) {
    text += cat(i > 0 ? ", " : "", OperandAccess::describe(inputs[i]));
  }
  return text + (inputs.size() > kMostInputsDescribed ? ", ...)" : ")");
}

// Runs `action`, and says in any error where the user's call was.
template <class Action>
auto at_call(std::string_view type, Location where, const Action& action) {
  try {
    return action();
  } catch (Error& error) {
    error.add_context(cat(type, " at ", where.to_string()));
    throw;
  }
}

std::shared_ptr<GraphStore> store_for(std::shared_ptr<GraphStore> store, std::string_view type,
                                      const OperandList& inputs, Location where) {
  return at_call(type, where, [&] {
    for (const Operand& input : inputs) store = OperandAccess::join(std::move(store), input);
    if (store != nullptr) return store;
    // A constant would be the worst cure for a fetched value: each iteration would keep a copy.
    fail("no input is a tensor of a graph",
         std::ranges::any_of(inputs, OperandAccess::is_data)
             ? ". An op adds a node, and does not compute on a value such as a fetched Tensor.\n"
               "  Build the op once, before the loop: on the Output that the value was fetched "
               "from, or on a placeholder that you feed."
             : "; make one with ops::constant(graph, value)");
  });
}

// The dtype for the plain numbers at input `index`. Among the inputs that share its type attribute,
// the first tensor decides; if all are plain numbers, their dtypes are promoted.
DType dtype_for_numbers(const OpDef& op, const OperandList& inputs, int index) {
  const int count = static_cast<int>(inputs.size());
  const Param& param = param_of(op, index, count);
  DType dtype = OperandAccess::default_dtype(inputs[index], param.dtypes);
  if (param.type_attr == nullptr || (param.is_list && param.count_attr == nullptr)) return dtype;
  for (int i = 0; i < count; ++i) {
    const char* type_attr = param_of(op, i, count).type_attr;
    if (type_attr == nullptr || std::strcmp(type_attr, param.type_attr) != 0) continue;
    if (const auto fixed = OperandAccess::fixed_dtype(inputs[i])) return *fixed;
    dtype = promote(dtype, OperandAccess::default_dtype(inputs[i], param.dtypes));
  }
  return dtype;
}

Operation add_to_store(std::shared_ptr<GraphStore> start, std::string_view type,
                       const OperandList& inputs, Attrs attrs, std::string_view name,
                       Location where, const OpDef* users_op = nullptr) {
  Change change(
      store_for(std::move(start), type, inputs, where), where,
      [&] { return "add " + describe_call(type, inputs); }, intent_of_call(type, inputs));
  NodeSpec spec{.name = name, .attrs = std::move(attrs)};
  at_call(type, change.location(), [&] {
    spec.op = users_op != nullptr ? users_op : &change.store().ops().get(type);
    for (int i = 0; i < std::ssize(inputs); ++i) {
      const DType dtype = OperandAccess::is_tensor_of_graph(inputs[i])
                              ? DType::kInvalid
                              : dtype_for_numbers(*spec.op, inputs, i);
      spec.inputs.push_back(OperandAccess::materialize(change, inputs[i], dtype, {}));
    }
  });
  const Node* node = change.add_node(std::move(spec));
  return HandleAccess::operation(change.store().shared_from_this(), node);
}

}  // namespace

Operation add_op(std::string_view type, const OperandList& inputs, Attrs attrs,
                 std::string_view name, Location where) {
  return add_to_store(nullptr, type, inputs, std::move(attrs), name, where);
}

Operation add_op(const Graph& graph, std::string_view type, const OperandList& inputs, Attrs attrs,
                 std::string_view name, Location where) {
  return add_to_store(HandleAccess::store(graph), type, inputs, std::move(attrs), name, where);
}

Operation add_op(const Graph& graph, const OpDef& op, const OperandList& inputs, Attrs attrs,
                 std::string_view name, Location where) {
  return add_to_store(HandleAccess::store(graph), op.name, inputs, std::move(attrs), name, where,
                      &op);
}

Output add_tensor(std::string_view type, const OperandList& inputs, Attrs attrs,
                  std::string_view name, Location where) {
  return add_op(type, inputs, std::move(attrs), name, where).output(0);
}

Output add_tensor(const Graph& graph, std::string_view type, const OperandList& inputs, Attrs attrs,
                  std::string_view name, Location where) {
  return add_op(graph, type, inputs, std::move(attrs), name, where).output(0);
}

Shape shape_of(const Operand& operand) { return OperandAccess::shape(operand); }

DType dtype_of(const Operand& operand) {
  const auto fixed = OperandAccess::fixed_dtype(operand);
  return fixed ? *fixed : OperandAccess::default_dtype(operand, kNumbersAndBool);
}

std::optional<Tensor> constant_value(const Operand& operand) {
  return OperandAccess::value(operand, dtype_of(operand));
}

std::optional<std::vector<std::int64_t>> constant_ints(const Operand& operand) {
  const auto tensor = OperandAccess::value(operand, DType::kInt64);
  return tensor ? std::optional(to_ints(*tensor)) : std::nullopt;
}

bool is_resource_variable(const Output& tensor) {
  return HandleAccess::resolve(tensor).edge.info().kind == TensorInfo::Kind::kResourceVariable;
}

void check_call(std::string_view what, Location where, FunctionRef<void()> check) {
  at_call(what, where, check);
}

Attrs attrs_of(const Operation& operation) {
  return HandleAccess::resolve(operation).edge.node->attrs;
}

struct Composite::Impl {
  Impl(std::shared_ptr<GraphStore> start, std::string_view what, const OperandList& inputs,
       Location where)
      : what(what),
        change(
            store_for(std::move(start), what, inputs, where), where,
            [&] { return "add " + describe_call(what, inputs); }, intent_of_call(what, inputs)),
        graph(HandleAccess::graph(change.store().shared_from_this())) {}

  void open_name_scope(std::string_view name) {
    named = !name.empty();
    at_call(what, change.location(), [&] { names.emplace(graph, named ? name : what); });
  }

  std::string what;
  Change change;
  Graph graph;
  std::optional<NameScope> names;
  bool named = false;
};

Composite::Composite(std::string_view what, const OperandList& inputs, Location where)
    : impl_(std::make_unique<Impl>(nullptr, what, inputs, where)) {}

Composite::Composite(const Graph& graph, std::string_view what, const OperandList& inputs,
                     Location where)
    : impl_(std::make_unique<Impl>(HandleAccess::store(graph), what, inputs, where)) {}

Composite::Composite(std::string_view what, const OperandList& inputs, std::string_view name,
                     Location where)
    : Composite(what, inputs, where) {
  impl_->open_name_scope(name);
}

Composite::Composite(const Graph& graph, std::string_view what, const OperandList& inputs,
                     std::string_view name, Location where)
    : Composite(graph, what, inputs, where) {
  impl_->open_name_scope(name);
}

Composite::~Composite() = default;

const Graph& Composite::graph() const { return impl_->graph; }

Output Composite::tensor(const Operand& operand, DType dtype) const {
  return at_call(impl_->what, impl_->change.location(), [&] {
    const auto store = OperandAccess::join(HandleAccess::store(graph()), operand);
    const DType numbers = dtype != DType::kInvalid ? dtype : dtype_of(operand);
    return HandleAccess::output(store,
                                OperandAccess::materialize(impl_->change, operand, numbers, {}));
  });
}

Output Composite::result(const Output& tensor) const {
  if (!impl_->named || !impl_->names) return tensor;
  std::string name = impl_->names->prefix();
  name.pop_back();
  Change& change = impl_->change;
  const Edge edge = HandleAccess::resolve(tensor).edge;
  const bool renamable = change.added(edge.node) && edge.node->outputs.size() == 1 &&
                         !edge.node->op->traits.is_variable && !change.store().find(name);
  if (renamable) {
    change.rename(edge.node, name);
    return tensor;
  }
  const Node* alias = change.add_node({.op = &change.store().ops().get("Identity"),
                                       .name = name,
                                       .naming = NodeSpec::Naming::kAbsolute,
                                       .inputs = {edge}});
  return HandleAccess::output(HandleAccess::store(graph()), {alias, 0});
}

}  // namespace kiln
