#include "io/model/stored_weights.h"

#include <algorithm>
#include <array>
#include <span>

#include "io/files/bytes.h"
#include "io/files/file_kind.h"
#include "io/files/wire_format.h"
#include "io/tensorflow/format/model.pb.h"
#include "io/tensorflow/format/proto_file.h"
#include "io/tensorflow/format/tensor_proto.h"
#include "runtime/base/function_ref.h"
#include "runtime/base/pages.h"
#include "runtime/tensor/shape_math.h"

namespace kiln::io {
namespace {

constexpr std::size_t kLargeFieldBytes = std::size_t{64} << 10;

// The numbers of the fields that lead from one message to another inside it.
using FieldPath = std::span<const int>;
constexpr std::array<int, 3> kSavedModelToNode = {tf::SavedModel::kMetaGraphsFieldNumber,
                                                  tf::MetaGraphDef::kGraphDefFieldNumber,
                                                  tf::GraphDef::kNodeFieldNumber};
constexpr std::array<int, 4> kNodeToContent = {
    tf::NodeDef::kAttrFieldNumber, tf::AttrEntry::kValueFieldNumber,
    tf::AttrValue::kTensorFieldNumber, tf::TensorProto::kTensorContentFieldNumber};

// Empty if a file of that kind has no nodes.
FieldPath path_to_nodes(FileKind kind) {
  if (kind == FileKind::kSavedModel) return kSavedModelToNode;
  if (kind == FileKind::kMetaGraph) return FieldPath(kSavedModelToNode).last(2);
  return FieldPath(kSavedModelToNode).last(kind == FileKind::kGraphDef ? 1 : 0);
}

struct FileRange {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

class OutlineReader {
 public:
  explicit OutlineReader(const InputFile& file) : file_(file) {}

  // Throws DataLossError if the file is no whole message.
  ModelOutline read(FieldPath to_nodes) {
    const auto without_weight = [&](FileRange node) { return copy_node(node); };
    std::string bytes = copy_message({.size = file_.size()}, to_nodes, without_weight);
    return {.bytes = std::move(bytes), .weights = std::move(weights_)};
  }

 private:
  // Copies a message, with `replace(value)` for each large field at the end of `path`.
  std::string copy_message(FileRange message, FieldPath path,
                           FunctionRef<std::string(FileRange)> replace) {
    std::string copy;
    const std::uint64_t end = message.offset + message.size;
    for (std::uint64_t start = message.offset; start < end;) {
      const std::string_view head = peek({start, std::min<std::uint64_t>(end - start, 20)});
      std::string_view rest = head;
      const std::optional<WireField> field = take_field(rest);
      require_intact(field.has_value(), "a field has no tag");
      const FileRange value{start + (field->value.data() - head.data()), field->size};
      require_intact(value.size <= end - value.offset, "a field is cut short");

      const bool is_on_path = field->number == path[0] && field->type == WireType::kDelimited;
      if (is_on_path && path.data() == kSavedModelToNode.data()) ++graphs_seen_;
      if (is_on_path && value.size >= kLargeFieldBytes) {
        append_field(
            copy, path[0],
            path.size() == 1 ? replace(value) : copy_message(value, path.subspan(1), replace));
      } else {
        append({start, value.offset + value.size - start}, copy);
      }
      start = value.offset + value.size;
    }
    return copy;
  }

  std::string copy_node(FileRange range) {
    std::vector<FileRange> contents;
    tf::NodeDef node;
    parse_binary(copy_message(range, kNodeToContent,
                              [&](FileRange content) {
                                contents.push_back(content);
                                return std::string("?");
                              }),
                 node);
    if (contents.size() == 1 && take_weight(node, contents[0])) return node.SerializeAsString();
    std::string whole;
    append(range, whole);
    return whole;
  }

  // Moves the node's value to `weights_`, if it is a plain one. The import reports any fault.
  bool take_weight(tf::NodeDef& node, FileRange content) {
    auto& attrs = *node.mutable_attr();
    const auto holds_value = [](const tf::AttrEntry& attr) {
      return attr.key() == "value" || attr.value().has_tensor();
    };
    if (node.op() != "Const" || std::ranges::count_if(attrs, holds_value) != 1) return false;
    const auto attr = std::ranges::find_if(attrs, holds_value);
    const tf::TensorProto& tensor = attr->value().tensor();
    const DType dtype = dtype_from_proto(tensor.dtype());
    if (attr->key() != "value" || tensor.tensor_content() != "?") return false;
    if (!is_supported(dtype) || dtype == DType::kString) return false;
    const Shape shape = shape_from_proto(tensor.tensor_shape());
    if (!shape.is_fully_defined() || byte_size(dtype, shape) != content.size) return false;
    weights_.push_back({std::max(graphs_seen_ - 1, 0), node.name(), dtype, shape, content.offset});
    attrs.erase(attr);
    return true;
  }

  // The bytes of a small range, until the next call.
  std::string_view peek(FileRange range) {
    const bool is_held = range.offset >= window_start_ &&
                         range.offset + range.size <= window_start_ + window_.size();
    if (!is_held) {
      window_start_ = range.offset;
      window_.resize(std::min<std::uint64_t>(kLargeFieldBytes, file_.size() - range.offset));
      file_.read(window_start_, window_.size(), window_.data());
    }
    return std::string_view(window_).substr(range.offset - window_start_, range.size);
  }

  void append(FileRange range, std::string& copy) {
    if (range.size <= kLargeFieldBytes) {
      copy += peek(range);
      return;
    }
    copy.resize(copy.size() + range.size);
    file_.read(range.offset, range.size, &copy[copy.size() - range.size]);
  }

  const InputFile& file_;
  std::string window_;
  std::uint64_t window_start_ = 0;
  int graphs_seen_ = 0;
  std::vector<StoredWeight> weights_;
};

}  // namespace

Tensor StoredWeight::read(const InputFile& file) const {
  Tensor tensor = TensorAccess::uninitialized(dtype, shape);
  map_pages_now(tensor.mutable_data(), tensor.byte_size());
  file.read(offset, tensor.byte_size(), tensor.mutable_data());
  normalize_bools(tensor);
  return tensor;
}

std::optional<ModelOutline> read_outline(const InputFile& file) {
  // It holds the op definitions that come before the graph in a MetaGraphDef.
  constexpr std::size_t kStartBytes = std::size_t{256} << 10;
  if (file.size() <= kStartBytes || file.size() > kMaxFileBytes) return std::nullopt;
  std::string start(kStartBytes, '\0');
  file.read(0, start.size(), start.data());
  const FileKind kind = kind_of(start);
  if (is_text(start) || path_to_nodes(kind).empty()) return std::nullopt;
  try {
    ModelOutline outline = OutlineReader(file).read(path_to_nodes(kind));
    if (kind_of(outline.bytes) == kind && !is_text(outline.bytes)) return outline;
  } catch (const Error&) {
    return std::nullopt;  // Reading the file whole gives the better message.
  }
  return std::nullopt;
}

}  // namespace kiln::io
