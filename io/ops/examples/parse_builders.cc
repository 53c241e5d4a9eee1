// The builders parse_example() and parse_sequence_example(), which add the V2 ops.
#include <span>
#include <string>
#include <vector>

#include "kiln/io/parse.h"
#include "ops/common/builder.h"
#include "runtime/base/check.h"
#include "runtime/tensor/shape_math.h"

namespace kiln::ops {
namespace {

enum class SpecsOf : std::uint8_t { kExample, kContext, kFeatureLists };

// The features of one of a record's maps, as the lists that the ops take.
struct FeatureColumns {
  std::vector<std::string> sparse_keys;
  std::vector<DType> sparse_types;
  std::vector<std::string> dense_keys;
  std::vector<DType> dense_types;
  std::vector<Shape> dense_shapes;
  std::vector<Output> defaults;
  std::vector<std::uint8_t> may_be_missing;
  std::vector<std::string> ragged_keys;
  std::vector<DType> ragged_types;
  std::vector<DType> split_types;

  void add_dense(const std::string& key, DType dtype, const Shape& shape) {
    dense_keys.push_back(key);
    dense_types.push_back(dtype);
    dense_shapes.push_back(shape);
  }
};

void check_specs(const FeatureSpecs& specs, SpecsOf of) {
  for (const auto& [key, spec] : specs) {
    const auto* rows = std::get_if<FixedLenSequenceFeature>(&spec);
    const std::string name = cat("the feature '", printable(key), "'");
    if (of == SpecsOf::kFeatureLists) {
      require(!std::holds_alternative<FixedLenFeature>(spec), name,
              " is a feature list, so it cannot be a FixedLenFeature");
      require(rows == nullptr || !rows->default_value.has_value(), name,
              " is a feature list, which takes no default_value");
    } else if (rows != nullptr) {
      require(of == SpecsOf::kExample, name,
              " is in the context, so it cannot be a FixedLenSequenceFeature");
      require(rows->allow_missing, name, " needs allow_missing, since an Example may lack it");
    }
  }
}

FeatureColumns columns_of(const FeatureSpecs& specs, SpecsOf of, const Composite& composite) {
  FeatureColumns columns;
  // An empty default marks a required feature.
  const auto add_default = [&](const Operand& value, DType dtype, const Shape& otherwise) {
    columns.defaults.push_back(
        composite.tensor(value.has_value() ? value : Operand(Tensor(dtype, otherwise)), dtype));
  };
  for (const auto& [key, spec] : specs) {
    if (const auto* fixed = std::get_if<FixedLenFeature>(&spec)) {
      columns.add_dense(key, fixed->dtype, fixed->shape);
      add_default(fixed->default_value, fixed->dtype, {0});
    } else if (const auto* rows = std::get_if<FixedLenSequenceFeature>(&spec)) {
      if (of == SpecsOf::kFeatureLists) {
        columns.add_dense(key, rows->dtype, rows->shape);
        columns.may_be_missing.push_back(rows->allow_missing ? 1 : 0);
      } else {
        columns.add_dense(key, rows->dtype, concat_shapes({kAny}, rows->shape));
        add_default(rows->default_value, rows->dtype, {});
      }
    } else if (const auto* sparse = std::get_if<VarLenFeature>(&spec)) {
      columns.sparse_keys.push_back(key);
      columns.sparse_types.push_back(sparse->dtype);
    } else {
      const auto& ragged = std::get<RaggedFeature>(spec);
      columns.ragged_keys.push_back(key);
      columns.ragged_types.push_back(ragged.dtype);
      columns.split_types.push_back(ragged.row_splits_dtype);
    }
  }
  return columns;
}

OperandList records_and_names(const Operand& serialized, const ParseExampleOptions& options) {
  const Operand& names = options.example_names;
  return {serialized, names.has_value() ? names : Operand(Tensor(DType::kString, {0}))};
}

void describe_columns(const FeatureColumns& columns, std::string_view prefix, OperandList& inputs,
                      Attrs& attrs) {
  for (const auto* keys : {&columns.sparse_keys, &columns.dense_keys, &columns.ragged_keys}) {
    inputs.push_back(Tensor::of<std::string>({std::ssize(*keys)}, *keys));
  }
  attrs.set(cat(prefix, "sparse_types"), columns.sparse_types);
  attrs.set(cat(prefix, "dense_shapes"), columns.dense_shapes);
  attrs.set(cat(prefix, "ragged_value_types"), columns.ragged_types);
  attrs.set(cat(prefix, "ragged_split_types"), columns.split_types);
}

// Hands out a node's outputs in order.
class OutputSorter {
 public:
  OutputSorter(const Operation& node, const Operand& serialized, Location where)
      : outputs_(node.outputs()), batch_(shape_of(serialized)), where_(where) {}

  // `lengths` is null unless they are feature lists.
  ParsedFeatures take(const FeatureColumns& columns, std::map<std::string, Output>* lengths) {
    ParsedFeatures parsed;
    for (const auto part :
         {&SparseTensor::indices, &SparseTensor::values, &SparseTensor::dense_shape}) {
      for (const std::string& key : columns.sparse_keys) parsed.sparse[key].*part = next();
    }
    for (const std::string& key : columns.dense_keys) parsed.dense[key] = next();
    if (lengths != nullptr) {
      for (const std::string& key : columns.dense_keys) (*lengths)[key] = next();
    }
    check_call("RaggedFeature", where_, [&] {
      require(columns.ragged_keys.empty() || batch_.has_rank(),
              "the rank of serialized must be known");
    });
    for (const std::string& key : columns.ragged_keys) parsed.ragged[key].flat_values = next();
    for (const std::string& key : columns.ragged_keys) {
      const Output record_splits = next();
      if (batch_.rank() == 1) parsed.ragged[key].nested_row_splits.push_back(record_splits);
    }
    if (lengths != nullptr) {
      for (const std::string& key : columns.ragged_keys) {
        parsed.ragged[key].nested_row_splits.push_back(next());
      }
    }
    return parsed;
  }

 private:
  Output next() { return outputs_[taken_++]; }

  std::vector<Output> outputs_;
  std::size_t taken_ = 0;
  Shape batch_;
  Location where_;
};

}  // namespace

ParsedFeatures parse_example(const Operand& serialized, const FeatureSpecs& features,
                             const ParseExampleOptions& options, Location where) {
  OperandList inputs = records_and_names(serialized, options);
  const Composite composite("parse_example", inputs, where);
  check_call("parse_example", where, [&] { check_specs(features, SpecsOf::kExample); });
  const FeatureColumns columns = columns_of(features, SpecsOf::kExample, composite);
  Attrs attrs = {{"num_sparse", columns.sparse_keys.size()}};
  describe_columns(columns, "", inputs, attrs);
  for (const Output& value : columns.defaults) inputs.push_back(value);
  const Operation node = add_op("ParseExampleV2", inputs, attrs, options.name, where);
  return OutputSorter(node, serialized, where).take(columns, nullptr);
}

ParsedSequences parse_sequence_example(const Operand& serialized,
                                       const FeatureSpecs& context_features,
                                       const FeatureSpecs& sequence_features,
                                       const ParseExampleOptions& options, Location where) {
  OperandList inputs = records_and_names(serialized, options);
  const Composite composite("parse_sequence_example", inputs, where);
  check_call("parse_sequence_example", where, [&] {
    check_specs(context_features, SpecsOf::kContext);
    check_specs(sequence_features, SpecsOf::kFeatureLists);
  });
  const FeatureColumns context = columns_of(context_features, SpecsOf::kContext, composite);
  const FeatureColumns lists = columns_of(sequence_features, SpecsOf::kFeatureLists, composite);
  Attrs attrs = {{"Ncontext_sparse", context.sparse_keys.size()},
                 {"Nfeature_list_sparse", lists.sparse_keys.size()},
                 {"Nfeature_list_dense", lists.dense_keys.size()},
                 {"feature_list_dense_types", lists.dense_types}};
  describe_columns(context, "context_", inputs, attrs);
  describe_columns(lists, "feature_list_", inputs, attrs);
  inputs.push_back(Tensor::from_bytes(DType::kBool, {std::ssize(lists.may_be_missing)},
                                      std::as_bytes(std::span(lists.may_be_missing))));
  for (const Output& value : context.defaults) inputs.push_back(value);

  OutputSorter sorter(add_op("ParseSequenceExampleV2", inputs, attrs, options.name, where),
                      serialized, where);
  ParsedSequences parsed;
  parsed.context = sorter.take(context, nullptr);
  parsed.feature_lists = sorter.take(lists, &parsed.lengths);
  return parsed;
}

}  // namespace kiln::ops
