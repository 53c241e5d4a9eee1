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
  const std::string_view name = text_or(attrs, "shared_name", node_name);
  if (name == kAnonymousResource) return {};
  return cat(op.name == "VarHandleOp" ? "resource\n" : "reference\n",
             text_or(attrs, "container", "localhost"), "\n", name);
}

void SharedNames::rename(Attrs& attrs, std::string_view name_in_file, const std::string& name) {
  const std::string shared(text_or(attrs, "shared_name", ""));
  if (shared.empty() || shared == kAnonymousResource) return;
  attrs.set("shared_name",
            names_.try_emplace(shared, name == name_in_file ? shared : name).first->second);
}

}  // namespace kiln::io
