// Ragged tensors inside variants, as map_fn passes them through its loop.
//
// A file gives them the dtype variant, and a graph holds them as strings (see
// ops/extended/ragged/encoding.h). A node that handles them notes which of its attributes said
// variant, so that an export can say so again.
#pragma once

#include <string_view>

#include "io/tensorflow/format/graph.pb.h"
#include "runtime/graph/change.h"

namespace kiln::io {

// The names of those attributes.
constexpr std::string_view kVariantAttrs = "_variant_attrs";

// Whether the graph or one of its functions takes a ragged tensor out of a variant.
bool decodes_ragged(const google::protobuf::RepeatedPtrField<tf::NodeDef>& nodes,
                    const tf::FunctionDefLibrary* library);

// Makes the node's attributes say string for variant, if it handles such tensors. A new list has no
// input that shows this, so it is taken to hold them if `file_decodes_ragged()`.
void use_strings_for_variants(NodeSpec& spec, FunctionRef<bool()> file_decodes_ragged);
// Whether the tensor is strings that stand for variants, as far as its own node shows.
bool is_encoded_ragged(const Edge& edge);
// Undoes use_strings_for_variants(), in the node's message.
void restore_variant_attrs(const Attrs& attrs, tf::NodeDef& def);

}  // namespace kiln::io
