// A row of the table is "op|inputs|outputs|attributes", and the rows are sorted by op.
//
//   an input      a type: the number of a DataType, or the attribute that holds one;
//                 "N*type" for as many as the attribute N says; "*Ts" for the types that Ts lists
//   an output     "name:", and then the same
//   an attribute  "name", or "name=kind:default", after a "+" if TensorFlow 1.14's op lacks it
//   a kind        b, i, f, s, t: a bool, an int, a float, a string with C's escapes, a type;
//                 I, F, T: a list of those; u: a shape of unknown rank
#include "io/tensorflow/format/tensorflow_ops.h"

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <climits>
#include <string>

#include "io/tensorflow/format/attr_proto.h"
#include "kiln/error.h"

namespace kiln::io {
namespace {

constexpr const char* kOpRows[] = {
#include "io/tensorflow/format/tensorflow_ops.inc"
};

// Removes and returns the text before the first `separator`, or all of it.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(head.size() + 1, text.size()));
  return head;
}

// What follows the op's name; empty if there is no such op.
std::string_view find_op_row(std::string_view op) {
  const auto name_in = [](std::string_view row) { return take_until(row, '|'); };
  const auto* found = std::ranges::lower_bound(kOpRows, op, {}, name_in);
  if (found == std::end(kOpRows) || name_in(*found) != op) return {};
  return *found + op.size() + 1;
}

void expect_parsed(bool parsed) {
  if (!parsed) throw InternalError("the table of TensorFlow's ops is malformed");
}

std::int64_t int_in_row(std::string_view text) {
  std::int64_t value = 0;
  expect_parsed(absl::SimpleAtoi({text.data(), text.size()}, &value));
  return value;
}

float float_in_row(std::string_view text) {
  float value = 0;
  expect_parsed(absl::SimpleAtof({text.data(), text.size()}, &value));
  return value;
}

tf::DataType type_in_row(std::string_view text) {
  return static_cast<tf::DataType>(int_in_row(text));
}

void parse_arg(std::string_view text, tf::OpDef::ArgDef& arg) {
  if (text.starts_with('*')) return arg.set_type_list_attr(std::string(text.substr(1)));
  if (text.find('*') != std::string_view::npos) {
    arg.set_number_attr(std::string(take_until(text, '*')));
  }
  if (text.find_first_not_of("0123456789") == std::string_view::npos) {
    arg.set_type(type_in_row(text));
  } else {
    arg.set_type_attr(std::string(text));
  }
}

void parse_default_list(char kind, std::string_view text, tf::AttrValue::ListValue& list) {
  while (!text.empty()) {
    const std::string_view item = take_until(text, ',');
    if (kind == 'I') list.add_i(int_in_row(item));
    if (kind == 'F') list.add_f(float_in_row(item));
    if (kind == 'T') list.add_type(type_in_row(item));
  }
}

void parse_default(std::string_view text, tf::AttrValue& value) {
  const char kind = take_until(text, ':').front();
  switch (kind) {
    case 'b':
      return value.set_b(int_in_row(text) != 0);
    case 'i':
      return value.set_i(int_in_row(text));
    case 'f':
      return value.set_f(float_in_row(text));
    case 't':
      return value.set_type(type_in_row(text));
    case 's':
      return expect_parsed(absl::CUnescape({text.data(), text.size()}, value.mutable_s()));
    case 'u':
      return value.mutable_shape()->set_unknown_rank(true);
    default:
      return parse_default_list(kind, text, *value.mutable_list());
  }
}

const tf::AttrValue& attr_or_default(const tf::NodeDef& node, const tf::OpDef& definition,
                                     const std::string& name) {
  if (const tf::AttrValue* value = find_attr(node, name)) return *value;
  const tf::OpDef::AttrDef* declared = find_attr_def(definition, name);
  return declared != nullptr ? declared->default_value() : tf::AttrValue::default_instance();
}

}  // namespace

std::optional<tf::OpDef> tensorflow_op(std::string_view op) {
  std::string_view row = find_op_row(op);
  if (row.empty()) return std::nullopt;
  tf::OpDef definition;
  definition.set_name(std::string(op));
  for (std::string_view inputs = take_until(row, '|'); !inputs.empty();) {
    parse_arg(take_until(inputs, ' '), *definition.add_input_arg());
  }
  for (std::string_view outputs = take_until(row, '|'); !outputs.empty();) {
    tf::OpDef::ArgDef& output = *definition.add_output_arg();
    output.set_name(std::string(take_until(outputs, ':')));
    parse_arg(take_until(outputs, ' '), output);
  }
  while (!row.empty()) {
    std::string_view text = take_until(row, ' ');
    if (text.starts_with('+')) text.remove_prefix(1);
    tf::OpDef::AttrDef& attr = *definition.add_attr();
    attr.set_name(std::string(take_until(text, '=')));
    if (!text.empty()) parse_default(text, *attr.mutable_default_value());
  }
  return definition;
}

std::vector<std::string_view> newer_attrs(std::string_view op) {
  std::string_view row = find_op_row(op);
  row.remove_prefix(row.rfind('|') + 1);
  std::vector<std::string_view> names;
  while (!row.empty()) {
    std::string_view text = take_until(row, ' ');
    if (text.starts_with('+')) names.push_back(take_until(text, '=').substr(1));
  }
  return names;
}

const tf::OpDef::AttrDef* find_attr_def(const tf::OpDef& definition, std::string_view name) {
  const auto found = std::ranges::find(definition.attr(), name, &tf::OpDef::AttrDef::name);
  return found != definition.attr().end() ? &*found : nullptr;
}

std::int64_t arg_length(const tf::NodeDef& node, const tf::OpDef& definition,
                        const tf::OpDef::ArgDef& arg) {
  if (!arg.type_list_attr().empty()) {
    return attr_or_default(node, definition, arg.type_list_attr()).list().type_size();
  }
  if (arg.number_attr().empty()) return 1;
  // Bounded, so that a sum of lengths cannot overflow.
  return std::clamp<std::int64_t>(attr_or_default(node, definition, arg.number_attr()).i(), 0,
                                  INT_MAX);
}

int arg_type(const tf::NodeDef& node, const tf::OpDef& definition, const tf::OpDef::ArgDef& arg,
             std::int64_t index) {
  if (!arg.type_list_attr().empty()) {
    const auto& types = attr_or_default(node, definition, arg.type_list_attr()).list().type();
    return types[static_cast<int>(index)];
  }
  if (arg.type_attr().empty()) return arg.type();
  return attr_or_default(node, definition, arg.type_attr()).type();
}

}  // namespace kiln::io
