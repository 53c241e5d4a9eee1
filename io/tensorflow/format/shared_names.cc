#include "io/tensorflow/format/shared_names.h"

namespace kiln::io {
namespace {

// TensorFlow's eager code gives this name to each resource that is to be shared with no other.
constexpr std::string_view kAnonymousResource = "cd2c89b7-88b7-44c8-ad83-06c2a9158347";

std::string_view text_or(const Attrs& attrs, std::string_view name, std::string_view otherwise) {
  const AttrValue* value = attrs.find(name);
  const bool is_set =
      value != nullptr && value->fits(AttrValue::Kind::kString) && !value->as_string().empty();
  return is_set ? value->as_string() : otherwise;
}

struct SharedVariable : AttrObject {
  explicit SharedVariable(const Node& variable) : node(variable) {}
  static std::string attachment(const std::string& key) { return "io.shared\n" + key; }
  // With its key, which is about as long as the name.
  std::size_t bytes() const override { return sizeof(*this) + node.name.size(); }

  const Node& node;
};

}  // namespace

std::string variable_key(const OpDef& op, const Attrs& attrs, std::string_view node_name) {
  const bool makes_table = attrs.has("value_dtype");
  const AttrValue* by_node_name = attrs.find("use_node_name_sharing");
  const bool is_named_after_node =
      !makes_table || (by_node_name != nullptr && by_node_name->fits(AttrValue::Kind::kBool) &&
                       by_node_name->as_bool());
  const std::string_view name =
      text_or(attrs, "shared_name", is_named_after_node ? node_name : kAnonymousResource);
  if (name == kAnonymousResource) return {};
  const char* kind = makes_table ? "table" : op.name == "VarHandleOp" ? "resource" : "reference";
  return cat(kind, "\n", text_or(attrs, "container", "localhost"), "\n", name);
}

void SharedNames::rename(Attrs& attrs, std::string_view name_in_file, const std::string& name) {
  const std::string shared(text_or(attrs, "shared_name", ""));
  if (shared.empty() || shared == kAnonymousResource) return;
  attrs.set("shared_name",
            names_.try_emplace(shared, name == name_in_file ? shared : name).first->second);
}

const Node* variable_of_pieces(const GraphStore& store, const std::string& key) {
  const auto shared = std::dynamic_pointer_cast<const SharedVariable>(
      store.attachment(SharedVariable::attachment(key)));
  return shared ? &shared->node : nullptr;
}

void share_with_later_pieces(Change& change, const std::string& key, const Node& variable) {
  change.set_attachment(SharedVariable::attachment(key),
                        std::make_shared<SharedVariable>(variable));
}

}  // namespace kiln::io
