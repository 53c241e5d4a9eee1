// Changes a model field by field. A change to its bytes seldom leaves a file that parses, so it
// would seldom reach the planner or a kernel.
#include <cstring>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "io/files/file_kind.h"
#include "io/tensorflow/format/model.pb.h"
#include "io/tensorflow/format/tensor_proto.h"
#include "ops/registry.h"

// NOLINTBEGIN(readability-identifier-naming): the names are libFuzzer's.
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);
extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t most, unsigned seed);
// NOLINTEND(readability-identifier-naming)

namespace kiln::fuzzing {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<tf::NodeDef>;

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  std::size_t pick(std::size_t count) { return random_() % count; }

  void mutate(tf::GraphDef& graph) {
    const bool in_function = graph.library().function_size() > 0 && pick(2) == 0;
    Nodes& nodes = in_function
                       ? *any(*graph.mutable_library()->mutable_function()).mutable_node_def()
                       : *graph.mutable_node();
    if (nodes.empty()) return;
    tf::NodeDef& node = any(nodes);
    const std::size_t kind = pick(16);
    if (kind == 0) {
      node.set_op(any_op());
    } else if (kind == 1) {
      tf::NodeDef copy = node;
      copy.set_name(node.name() + "_" + std::to_string(pick(10)));
      if (copy.input_size() > 0) copy.set_input(0, node.name());
      nodes.Add(std::move(copy));
    } else if (kind == 2 && node.attr_size() > 0) {
      node.mutable_attr()->DeleteSubrange(static_cast<int>(pick(node.attr_size())), 1);
    } else if (kind < 5) {
      const std::string name = any(nodes).name();
      change_one_of(*node.mutable_input(), [&](std::string& input) {
        input = std::vector<std::string>{name, name, name + ":1", "^" + name}[pick(4)];
      });
    } else if (node.attr_size() > 0) {
      const bool is_constant = node.op() == "Const";
      mutate(*(is_constant ? *node.mutable_attr()->rbegin() : any(*node.mutable_attr()))
                  .mutable_value());
    }
  }

 private:
  template <class List>
  typename List::value_type& any(List& list) {
    return list[static_cast<int>(pick(list.size()))];
  }

  // Changes an item, adds one or drops the last.
  template <class List, class Change>
  void change_one_of(List& list, const Change& change) {
    if (list.empty() || pick(8) == 0) {
      typename List::value_type item{};
      change(item);
      list.Add(std::move(item));
    } else if (pick(8) == 0) {
      list.RemoveLast();
    } else {
      change(any(list));
    }
  }

  std::string any_op() {
    static const std::vector<const OpDef*> kOps = builtin_ops().all();
    return kOps[pick(kOps.size())]->name;
  }

  // Mostly a small one, and otherwise one at the edge of some integer type.
  std::int64_t any_integer() {
    if (pick(3) != 0) return static_cast<std::int64_t>(pick(8)) - 2;
    const int bits = std::vector{4, 8, 16, 20, 24, 30, 31, 31, 32, 40, 62, 63, 63}[pick(13)];
    const std::uint64_t edge = (std::uint64_t{1} << bits) - pick(2);
    return static_cast<std::int64_t>(pick(4) == 0 ? 0 - edge : edge);
  }

  float any_float() {
    using Limits = std::numeric_limits<float>;
    const float value = std::vector{
        0.0F, 0.5F, 1e-30F, 3e9F, 1e30F, Limits::infinity(), Limits::quiet_NaN()}[pick(7)];
    return pick(2) == 0 ? value : -value;
  }

  tf::DataType any_dtype() {
    return std::vector{tf::DT_FLOAT, tf::DT_DOUBLE, tf::DT_INT32,   tf::DT_INT64,   tf::DT_UINT8,
                       tf::DT_BOOL,  tf::DT_STRING, tf::DT_VARIANT, tf::DT_RESOURCE}[pick(9)];
  }

  void mutate(tf::TensorShapeProto& shape) {
    change_one_of(*shape.mutable_dim(), [&](auto& dim) { dim.set_size(any_integer()); });
    // An empty tensor may have any other sizes, however large.
    if (shape.dim_size() > 0 && pick(4) == 0) any(*shape.mutable_dim()).set_size(0);
  }

  template <class T>
  void overwrite_one(std::string& content, T value) {
    if (content.size() < sizeof(T)) return;
    std::memcpy(&content[pick(content.size() / sizeof(T)) * sizeof(T)], &value, sizeof(T));
  }

  void mutate(tf::TensorProto& tensor) {
    std::string& content = *tensor.mutable_tensor_content();
    const bool is_float = tensor.dtype() == tf::DT_FLOAT || tensor.dtype() == tf::DT_DOUBLE;
    if (content.empty() || pick(4) < (is_float ? 3 : 1)) {
      mutate(*tensor.mutable_tensor_shape());
      constexpr std::uint64_t kLongest = 256;
      std::uint64_t bytes = size_of(io::dtype_from_proto(tensor.dtype()));
      for (const auto& dim : tensor.tensor_shape().dim()) bytes *= dim.size();
      content.resize(bytes <= kLongest ? bytes : 0);  // With no values, it is all zeros.
    } else if (tensor.dtype() == tf::DT_FLOAT) {
      overwrite_one(content, any_float());
    } else if (tensor.dtype() == tf::DT_DOUBLE) {
      overwrite_one<double>(content, any_float());
    } else if (tensor.dtype() == tf::DT_INT64) {
      overwrite_one(content, any_integer());
    } else {
      overwrite_one(content, static_cast<std::int32_t>(any_integer()));
    }
  }

  void mutate(tf::AttrValue& value) {
    switch (value.value_case()) {
      case tf::AttrValue::kI:
        return value.set_i(any_integer());
      case tf::AttrValue::kF:
        return value.set_f(any_float());
      case tf::AttrValue::kB:
        return value.set_b(!value.b());
      case tf::AttrValue::kType:
        return value.set_type(any_dtype());
      case tf::AttrValue::kS:
        return value.set_s(std::vector{"SAME", "VALID", "EXPLICIT", "NCHW", "NHWC", ""}[pick(6)]);
      case tf::AttrValue::kShape:
        return mutate(*value.mutable_shape());
      case tf::AttrValue::kTensor:
        return mutate(*value.mutable_tensor());
      default:
        change_one_of(*value.mutable_list()->mutable_i(),
                      [&](auto& item) { item = any_integer(); });
    }
  }

  std::minstd_rand random_;
};

// Nothing if it is not a binary file that parses.
std::string mutated(const std::string& bytes, Mutator& mutator) {
  const auto mutate = [&](google::protobuf::Message& file, const auto& graph_of) {
    if (!file.ParseFromString(bytes)) return std::string();
    for (std::size_t count = 1 + mutator.pick(3); count > 0; --count) mutator.mutate(*graph_of());
    return file.SerializeAsString();
  };
  tf::SavedModel model;
  tf::MetaGraphDef& meta = *model.add_meta_graphs();
  switch (io::kind_of(bytes)) {
    case io::FileKind::kGraphDef:
      return mutate(*meta.mutable_graph_def(), [&] { return meta.mutable_graph_def(); });
    case io::FileKind::kMetaGraph:
      return mutate(meta, [&] { return meta.mutable_graph_def(); });
    case io::FileKind::kSavedModel:
      return mutate(model, [&] {
        if (model.meta_graphs().empty()) model.add_meta_graphs();
        return model.mutable_meta_graphs(0)->mutable_graph_def();
      });
    default:
      return "";
  }
}

}  // namespace
}  // namespace kiln::fuzzing

std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size, std::size_t most,
                                    unsigned seed) {
  kiln::fuzzing::Mutator mutator(seed);
  if (mutator.pick(8) != 0) {
    const std::string bytes = kiln::fuzzing::mutated({data, data + size}, mutator);
    if (!bytes.empty() && bytes.size() <= most) {
      return bytes.copy(reinterpret_cast<char*>(data), most);
    }
  }
  return LLVMFuzzerMutate(data, size, most);
}
