#include "io/model/root_functions.h"

#include <algorithm>
#include <map>
#include <optional>

#include "io/model/main_op.h"
#include "io/tensorflow/format/attr_proto.h"
#include "io/tensorflow/format/proto_file.h"
#include "io/tensorflow/format/tensor_proto.h"
#include "runtime/base/hash_table.h"

namespace kiln::io {
namespace {

using SavedObject = tf::SavedObjectGraph::SavedObject;
using Names = std::vector<std::string>;

// Each signature inlines its function, so their number is bounded.
constexpr int kMostRootSignatures = 8;

// The name of Keras's argument, and of the signature that sets it.
constexpr const char* kTraining = "training";

// The parts of a Python value, in the order in which a function takes or returns its tensors.
struct FlatValue {
  struct Leaf {
    const tf::StructuredValue::TensorSpec* spec = nullptr;
    std::string key{};  // In the innermost dict or named tuple around it, if any.
  };

  explicit FlatValue(const tf::StructuredValue& value) { add(value, ""); }

  // The parser has limited the depth.
  void add(const tf::StructuredValue& value, const std::string& key) {
    if (value.has_tensor_spec_value()) tensors.push_back({&value.tensor_spec_value(), key});
    if (value.bool_value()) ++true_flags;
    for (const auto* items : {&value.list_value(), &value.tuple_value()}) {
      for (const auto& item : items->values()) add(item, key);
    }
    for (const auto& field : value.named_tuple_value().values()) add(field.value(), field.key());
    std::map<std::string, const tf::StructuredValue*> sorted;
    for (const auto& field : value.dict_value().fields()) sorted[field.key()] = &field.value();
    for (const auto& [name, item] : sorted) add(*item, name);
  }

  std::vector<Leaf> tensors;
  int true_flags = 0;  // Such as training=True.
};

// A Python function has one of these for each kind of arguments that it was traced with.
struct Trace {
  const tf::SavedObjectGraph::SavedConcreteFunction* saved = nullptr;
  const tf::OpDef* signature = nullptr;

  int argument_count() const { return signature->input_arg_size() - saved->bound_inputs_size(); }
};

// Whether the trace is of a call with training=True, given by position or by keyword.
bool is_for_training(const Trace& trace, const tf::SavedObjectGraph::FunctionSpec& spec) {
  const auto& parts = trace.saved->canonicalized_input_signature().tuple_value().values();
  if (parts.size() != 2) return false;
  for (const auto& keyword : parts[1].dict_value().fields()) {
    if (keyword.key() == kTraining) return keyword.value().bool_value();
  }
  const auto& positional = parts[0].tuple_value().values();
  for (const auto& field : spec.fullargspec().named_tuple_value().values()) {
    if (field.key() != "args") continue;
    int position = spec.is_method() ? -1 : 0;  // A method's names start with `self`.
    for (const auto& name : field.value().list_value().values()) {
      if (name.string_value() == kTraining && position >= 0 && position < positional.size()) {
        return positional[position].bool_value();
      }
      ++position;
    }
  }
  return false;
}

// `wanted`, or that with a number if `taken` has it.
std::string take_name(HashSet<std::string>& taken, const std::string& wanted) {
  std::string name = wanted;
  for (int suffix = 1; !taken.insert(name).second; ++suffix) name = cat(wanted, "_", suffix);
  return name;
}

class RootCaller {
 public:
  RootCaller(tf::MetaGraphDef& meta, const SaverTrace& saver)
      : meta_(meta), objects_(meta.object_graph_def().nodes()) {
    for (const tf::NodeDef& node : meta.graph_def().node()) node_names_.insert(node.name());
    for (const auto& entry : meta.signature_def()) signature_names_.insert(entry.key());
    for (const auto& entry : meta.object_graph_def().concrete_functions()) {
      traces_[entry.key()].saved = &entry.value();
    }
    for (const tf::FunctionDef& function : meta.graph_def().library().function()) {
      traces_[function.signature().name()].signature = &function.signature();
    }
    find_saved_objects(saver);
  }

  void add_inference_signatures() {
    const SavedObject& root = objects_[0];
    add_signatures(std::string(kCallSignature), root);
    if (signature_count_ == 0) {
      add_signatures(std::string(kCallSignature), child_named(root, kCallSignature));
    }
    const bool has_call = signature_count_ > 0;
    for (const auto& child : root.children()) {
      if (has_call || child.local_name().starts_with('_')) continue;
      add_signatures(child.local_name(), object(child.node_id()));
    }
  }

  void add_training_signatures() {
    signature_count_ = 0;  // Those for inference must not crowd these out.
    for (const SavedObject* function : {&objects_[0], &child_named(objects_[0], kCallSignature)}) {
      std::vector<Trace> traces = traces_of(*function);
      std::erase_if(traces, [&](const Trace& trace) {
        return !is_for_training(trace, function->function().function_spec());
      });
      add_plainest(kTraining, traces);
    }
  }

  Names add_table_initializers() {
    // Initializing one table may take another, which then joins the list.
    Names initializers;
    for (std::size_t next = 0; next < new_tables_.size(); ++next) {
      if (auto call = call_method(object(new_tables_[next]), "_initialize")) {
        initializers.push_back(*std::move(call));
      }
    }
    return initializers;
  }

 private:
  const SavedObject& object(int id) const {
    return id >= 0 && id < objects_.size() ? objects_[id] : SavedObject::default_instance();
  }

  const SavedObject& child_named(const SavedObject& parent, std::string_view name) const {
    for (const auto& child : parent.children()) {
      if (child.local_name() == name) return object(child.node_id());
    }
    return SavedObject::default_instance();
  }

  // The saver knows the nodes of the variables and of the mutable tables, by their keys.
  void find_saved_objects(const SaverTrace& saver) {
    HashMap<std::string, std::string> by_key;
    for (const FileVariable& variable : saver.variables) {
      by_key[variable.stored.key] = variable.node;
      for (const std::string& alias : variable.stored.aliases) by_key[alias] = variable.node;
    }
    for (const FileTable& table : saver.tables) by_key[table.stored.keys] = table.node;
    tf::TrackableObjectGraph tracked;
    parse_binary(saver.object_graph, tracked);
    for (int id = 0; id < tracked.nodes_size(); ++id) {
      for (const auto& tensor : tracked.nodes(id).attributes()) {
        for (const std::string& key :
             {tensor.checkpoint_key(), tensor.checkpoint_key() + "-keys"}) {
          if (const auto found = by_key.find(key); found != by_key.end()) {
            captures_[id] = found->second;
          }
        }
      }
    }
  }

  std::vector<Trace> traces_of(const SavedObject& function) const {
    Names names(function.function().concrete_functions().begin(),
                function.function().concrete_functions().end());
    names.push_back(function.bare_concrete_function().concrete_function_name());
    std::vector<Trace> traces;
    for (const std::string& name : names) {
      const auto found = traces_.find(name);
      if (found == traces_.end()) continue;
      const Trace& trace = found->second;
      if (trace.saved && trace.signature && trace.argument_count() >= 0) traces.push_back(trace);
    }
    return traces;
  }

  tf::NodeDef& add_node(const std::string& name, const char* op) {
    tf::NodeDef& node = *meta_.mutable_graph_def()->add_node();
    node.set_name(take_name(node_names_, name));
    node.set_op(op);
    return node;
  }

  // The tensor that stands for a captured object.
  std::optional<std::string> capture(int id) {
    const auto [known, is_new] = captures_.try_emplace(id);
    if (!is_new) return known->second;
    const SavedObject& captured = object(id);
    std::optional<std::string> tensor;
    const int asset = captured.asset().asset_file_def_index();
    if (captured.has_constant() && node_names_.contains(captured.constant().operation())) {
      tensor = captured.constant().operation();
    } else if (captured.has_asset() && asset >= 0 && asset < meta_.asset_file_def_size()) {
      tf::NodeDef& node = add_node("asset", "Const");
      set_attr(node, "dtype", DType::kString);
      set_attr(node, "value",
               Tensor::scalar<std::string_view>(asset_name(meta_.asset_file_def(asset))));
      tensor = node.name();
    } else if (captured.has_resource() && !is_making_table_) {
      is_making_table_ = true;  // So a damaged file cannot make this recurse without end.
      tensor = call_method(captured, "_create_resource");
      is_making_table_ = false;
      if (tensor) new_tables_.push_back(id);
    }
    return captures_[id] = tensor;
  }

  std::optional<Names> captures_of(const Trace& trace) {
    Names tensors;
    for (const int id : trace.saved->bound_inputs()) {
      const std::optional<std::string> tensor = capture(id);
      if (!tensor) return std::nullopt;
      tensors.push_back(*tensor);
    }
    return tensors;
  }

  std::string add_call(const std::string& name, const Trace& trace, const Names& inputs) {
    tf::NodeDef& call = add_node(name, "StatefulPartitionedCall");
    for (const std::string& input : inputs) call.add_input(input);
    reset_attr(call, "f").mutable_func()->set_name(trace.signature->name());
    const auto list_types = [&](const char* attr, const auto& args) {
      auto& list = *reset_attr(call, attr).mutable_list();
      for (const auto& arg : args) list.add_type(arg.type());
    };
    list_types("Tin", trace.signature->input_arg());
    list_types("Tout", trace.signature->output_arg());
    return call.name();
  }

  // Calls a method that has no arguments.
  std::optional<std::string> call_method(const SavedObject& owner, const char* method) {
    const std::vector<Trace> traces = traces_of(child_named(owner, method));
    if (traces.empty() || traces[0].argument_count() != 0) return std::nullopt;
    const std::optional<Names> inputs = captures_of(traces[0]);
    if (!inputs) return std::nullopt;
    return add_call(cat("table", method), traces[0], *inputs);
  }

  void add_signatures(const std::string& name, const SavedObject& function) {
    add_plainest(name, traces_of(function));
  }

  // Takes the traces with the fewest flags set. Among all of a function's, those are for inference.
  void add_plainest(const std::string& name, const std::vector<Trace>& traces) {
    std::multimap<int, Trace> by_flags;
    for (const Trace& trace : traces) {
      by_flags.emplace(FlatValue(trace.saved->canonicalized_input_signature()).true_flags, trace);
    }
    for (const auto& [flags, trace] : by_flags) {
      if (flags > by_flags.begin()->first || signature_count_ == kMostRootSignatures) {
        return;
      }
      if (const auto captures = captures_of(trace)) add_signature(name, trace, *captures);
    }
  }

  void add_signature(const std::string& wanted, const Trace& trace, const Names& captures) {
    ++signature_count_;
    auto& entry = *meta_.add_signature_def();
    entry.set_key(take_name(signature_names_, wanted));
    // A name in a graph cannot begin with "_".
    const std::string scope = entry.key().starts_with(kCallSignature) ? "call" : entry.key();
    Names inputs = add_arguments(scope, trace, *entry.mutable_value());
    inputs.insert(inputs.end(), captures.begin(), captures.end());
    const std::string call = add_call(scope, trace, inputs);

    const FlatValue results(trace.saved->output_signature());
    const int count = trace.signature->output_arg_size();
    HashSet<std::string> keys;
    for (int i = 0; i < count; ++i) {
      const bool has_key = std::ssize(results.tensors) == count && !results.tensors[i].key.empty();
      auto& output = *entry.mutable_value()->add_outputs();
      output.set_key(take_name(keys, has_key ? results.tensors[i].key : cat("output_", i)));
      output.mutable_value()->set_name(cat(call, ":", i));
    }
  }

  Names add_arguments(const std::string& scope, const Trace& trace, tf::SignatureDef& signature) {
    const FlatValue arguments(trace.saved->canonicalized_input_signature());
    // The counts differ if an argument is a sparse or a ragged tensor.
    const bool has_specs = std::ssize(arguments.tensors) == trace.argument_count();
    HashSet<std::string> keys;
    Names placeholders;
    for (int i = 0; i < trace.argument_count(); ++i) {
      const tf::OpDef::ArgDef& arg = trace.signature->input_arg(i);
      tf::NodeDef& node = add_node(cat(scope, "_", arg.name()), "Placeholder");
      reset_attr(node, "dtype").set_type(arg.type());
      set_attr(node, "shape",
               has_specs ? shape_from_proto(arguments.tensors[i].spec->shape()) : Shape::unknown());
      const bool has_key = has_specs && !arguments.tensors[i].key.empty();
      auto& input = *signature.add_inputs();
      input.set_key(take_name(keys, has_key ? arguments.tensors[i].key : arg.name()));
      input.mutable_value()->set_name(node.name() + ":0");
      placeholders.push_back(node.name());
    }
    return placeholders;
  }

  tf::MetaGraphDef& meta_;
  const google::protobuf::RepeatedPtrField<SavedObject>& objects_;
  HashSet<std::string> node_names_;
  HashSet<std::string> signature_names_;
  int signature_count_ = 0;  // Of those that were added for inference, or then for training.
  HashMap<std::string, Trace> traces_;
  HashMap<int, std::optional<std::string>> captures_;  // By object.
  std::vector<int> new_tables_;
  bool is_making_table_ = false;
};

}  // namespace

std::vector<std::string> add_root_signatures(tf::MetaGraphDef& meta, const SaverTrace& saver,
                                             bool for_training) {
  const auto is_callable = [](const auto& entry) { return is_callable_signature(entry.key()); };
  const auto is_training = [](const auto& entry) { return entry.key() == kTraining; };
  const bool lacks_any = std::ranges::none_of(meta.signature_def(), is_callable);
  if (meta.object_graph_def().nodes().empty() || (!lacks_any && !for_training)) return {};
  RootCaller caller(meta, saver);
  if (lacks_any) caller.add_inference_signatures();
  if (for_training && std::ranges::none_of(meta.signature_def(), is_training)) {
    caller.add_training_signatures();
  }
  return caller.add_table_initializers();
}

}  // namespace kiln::io
