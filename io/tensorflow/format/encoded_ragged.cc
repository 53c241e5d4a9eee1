#include "io/tensorflow/format/encoded_ragged.h"

#include <algorithm>
#include <string>
#include <vector>

#include "io/tensorflow/format/attr_proto.h"

namespace kiln::io {

bool decodes_ragged(const google::protobuf::RepeatedPtrField<tf::NodeDef>& nodes,
                    const tf::FunctionDefLibrary* library) {
  const auto decodes = [](const tf::NodeDef& def) { return def.op() == "RaggedTensorFromVariant"; };
  if (std::ranges::any_of(nodes, decodes)) return true;
  return library != nullptr &&
         std::ranges::any_of(library->function(), [&](const tf::FunctionDef& function) {
           return std::ranges::any_of(function.node_def(), decodes);
         });
}

void use_strings_for_variants(NodeSpec& spec, FunctionRef<bool()> file_decodes_ragged) {
  spec.attrs.erase(kVariantAttrs);
  std::vector<std::string> names;
  for (const Attr& attr : spec.attrs) {
    const bool says_variant =
        attr.value.kind() == AttrValue::Kind::kDType && attr.value.as_dtype() == DType::kVariant;
    if (says_variant && !attr.name.starts_with('_')) names.push_back(attr.name);
  }
  if (names.empty()) return;
  // On a list, only element_dtype describes what is inside.
  const auto holds_strings = [&](const Edge& input) {
    return input.info().dtype == DType::kString &&
           (!input.info().is_list() || names[0] == "element_dtype");
  };
  const bool applies =
      spec.op->name == "TensorListReserve" || std::ranges::any_of(spec.inputs, holds_strings);
  if (!applies || !file_decodes_ragged()) return;
  for (const std::string& name : names) spec.attrs.set(name, DType::kString);
  spec.attrs.set(kVariantAttrs, names);
}

bool is_encoded_ragged(const Edge& edge) {
  return edge.info().dtype == DType::kString &&
         (edge.node->op->name == "RaggedTensorToVariant" || edge.node->attrs.has(kVariantAttrs));
}

void restore_variant_attrs(const Attrs& attrs, tf::NodeDef& def) {
  if (!attrs.has(kVariantAttrs)) return;
  for (const std::string& name : attrs.get_strings(kVariantAttrs))
    set_attr(def, name, DType::kVariant);
}

}  // namespace kiln::io
