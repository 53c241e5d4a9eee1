// Attributes, to and from their messages.
#pragma once

#include <string>
#include <string_view>

#include "io/tensorflow/format/graph.pb.h"
#include "runtime/op/attrs.h"

namespace kiln::io {

// An attribute that AttrValue cannot hold, such as a function or a tensor of strings, as the bytes
// of its message.
class RawAttr : public AttrObject {
 public:
  explicit RawAttr(const tf::AttrValue& proto) : bytes_(proto.SerializeAsString()) {}

  void write_to(tf::AttrValue& proto) const;
  void append_key(std::string& key) const override;
  std::size_t bytes() const override { return sizeof(*this) + bytes_.capacity(); }

 private:
  std::string bytes_;
};

// Loses nothing: a value that AttrValue cannot hold becomes a RawAttr.
AttrValue attr_from_proto(const tf::AttrValue& proto);
// Throws UnimplementedError for an object other than a RawAttr.
void attr_to_proto(const AttrValue& value, tf::AttrValue& proto);

// Null if the node has no such attribute.
const tf::AttrValue* find_attr(const tf::NodeDef& node, std::string_view name);
// Like find_attr(), but gives an empty value if the node has no such attribute.
inline const tf::AttrValue& attr_or_empty(const tf::NodeDef& node, std::string_view name) {
  const tf::AttrValue* value = find_attr(node, name);
  return value != nullptr ? *value : tf::AttrValue::default_instance();
}
// Empties the attribute, or adds it if it is missing, and returns it to be filled.
tf::AttrValue& reset_attr(tf::NodeDef& node, std::string_view name);
void set_attr(tf::NodeDef& node, std::string_view name, const AttrValue& value);

}  // namespace kiln::io
