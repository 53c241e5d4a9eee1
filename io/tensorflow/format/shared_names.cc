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

}  // namespace kiln::io
