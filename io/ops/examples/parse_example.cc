// ParseExample, ParseSequenceExample and their variants: each turns its inputs and attributes into
// a ParseRequest, and checks them on the way.
#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "io/ops/examples/parse_request.h"

namespace kiln {
namespace io {
namespace {

constexpr DTypeSet kFeatureDTypes = DTypeSet::of({DType::kFloat32, DType::kInt64, DType::kString});

using Keys = std::vector<KeySource>;

// What an op wants from one of a record's maps.
struct MapRequest {
  FeatureMap map = FeatureMap::kFeatures;
  std::vector<DType> sparse_types{};
  std::vector<DType> dense_types{};
  std::vector<Shape> dense_shapes{};
  std::vector<DType> ragged_types{};
  std::vector<DType> split_types{};
  Keys sparse_keys{};
  Keys dense_keys{};
  Keys ragged_keys{};
  int first_default = -1;
  bool has_lengths = false;
};

void require_count(std::string_view what, std::int64_t count, std::int64_t expected,
                   std::string_view of) {
  require(count == expected, what, " is ", count, ", but there are ", expected, " ", of);
}

Keys keys_in_attr(const OpContext& context, const char* name, std::size_t count) {
  Keys keys;
  for (const std::string& text : context.attrs().get_strings(name)) keys.push_back({.text = text});
  require_count(cat("the length of ", name), std::ssize(keys), count, "dtypes");
  return keys;
}

Keys keys_in_vector(const OpContext& context, int input, const char* name, std::size_t count) {
  const std::int64_t given = context.shape(input).num_elements();
  if (given != kAny) require_count(cat("the length of ", name), given, count, "dtypes");
  Keys keys;
  for (std::int64_t i = 0; std::cmp_less(i, count); ++i) {
    keys.push_back({.input = input, .element = i});
  }
  return keys;
}

void require_string_input(const OpContext& context, int input) {
  require(input < context.input_count(), "the attributes ask for more than its ",
          context.input_count(), " inputs");
  require(context.dtype(input) == DType::kString, "input ", input, " must be a string, not ",
          context.dtype(input));
}

// Takes one scalar input for each key, from `next` on.
Keys keys_in_scalars(const OpContext& context, int& next, std::size_t count) {
  Keys keys;
  for (; keys.size() < count; ++next) {
    require_string_input(context, next);
    with_rank(context.shape(next), 0, "a key");
    keys.push_back({.input = next});
  }
  return keys;
}

// The dtypes of the dense features, for an op whose defaults are its inputs from `first` on.
std::vector<DType> dtypes_of_defaults(const OpContext& context, int first) {
  std::vector<DType> dtypes;
  for (int i = first; i < context.input_count(); ++i) dtypes.push_back(context.dtype(i));
  return dtypes;
}

// Reads the other dtypes and the shapes from attributes whose names begin with `prefix`.
MapRequest read_map_attrs(const Attrs& attrs, FeatureMap map, std::string_view prefix,
                          std::vector<DType> dense_types, const char* sparse_count_attr) {
  MapRequest wanted{.map = map,
                    .sparse_types = attrs.get_dtypes(cat(prefix, "sparse_types")),
                    .dense_types = std::move(dense_types),
                    .dense_shapes = attrs.get_shapes(cat(prefix, "dense_shapes"))};
  require_count(sparse_count_attr, attrs.get_int(sparse_count_attr),
                std::ssize(wanted.sparse_types), "sparse dtypes");
  require_count(cat("the length of ", prefix, "dense_shapes"), std::ssize(wanted.dense_shapes),
                std::ssize(wanted.dense_types), "dense dtypes");
  return wanted;
}

void check_dense_count(const Attrs& attrs, const char* count_attr, const MapRequest& wanted) {
  require_count(count_attr, attrs.get_int(count_attr), std::ssize(wanted.dense_types),
                "dense dtypes");
}

// For the V2 ops, whose keys are in three vectors from input `first` on.
void read_key_vectors(const OpContext& context, int first, std::string_view prefix,
                      MapRequest& wanted) {
  wanted.ragged_types = context.attrs().get_dtypes(cat(prefix, "ragged_value_types"));
  wanted.split_types = context.attrs().get_dtypes(cat(prefix, "ragged_split_types"));
  require_count(cat("the length of ", prefix, "ragged_split_types"), std::ssize(wanted.split_types),
                std::ssize(wanted.ragged_types), "ragged dtypes");
  wanted.sparse_keys = keys_in_vector(context, first, "sparse_keys", wanted.sparse_types.size());
  wanted.dense_keys = keys_in_vector(context, first + 1, "dense_keys", wanted.dense_types.size());
  wanted.ragged_keys =
      keys_in_vector(context, first + 2, "ragged_keys", wanted.ragged_types.size());
}

void check_default(const OpContext& context, const FeatureRequest& feature, int position) {
  const TensorInfo& given = context.input(feature.default_input);
  require(given.dtype == feature.dtype, "the default of dense feature ", position, " is ",
          given.dtype, ", not ", feature.dtype);
  const std::int64_t count = given.shape.num_elements();
  if (count == kAny) return;
  if (feature.layout == FeatureLayout::kPadded) {
    require(count == 1, "dense feature ", position,
            " has a variable length, so its default must be one element to pad with, not ",
            given.shape);
  } else {
    require(count == 0 || given.shape == feature.shape, "the default of dense feature ", position,
            " has the shape ", given.shape, ", which is not compatible with ", feature.shape);
  }
}

FeatureRequest dense_request(const OpContext& context, const MapRequest& wanted, int position,
                             bool may_pad) {
  FeatureRequest feature{.map = wanted.map,
                         .key = wanted.dense_keys[position],
                         .dtype = wanted.dense_types[position],
                         .shape = wanted.dense_shapes[position]};
  if (may_pad && feature.shape.rank() > 0 && feature.shape[0] == kAny) {
    feature.layout = FeatureLayout::kPadded;
    feature.shape = sub_shape(feature.shape, 1, feature.shape.rank());
  }
  require(
      feature.shape.is_fully_defined(), "dense feature ", position, " has the shape ",
      wanted.dense_shapes[position],
      may_pad ? ", but only its first size may be unknown" : ", but all its sizes must be known");
  if (wanted.first_default >= 0) {
    feature.default_input = wanted.first_default + position;
    check_default(context, feature, position);
  }
  return feature;
}

// Every op orders the outputs of a map in the same way: each kind of output for all its features,
// and then the next kind.
void add_features(const OpContext& context, const MapRequest& wanted, ParseRequest& request) {
  std::vector<FeatureRequest>& features = request.features;
  std::size_t first = features.size();
  const auto number_outputs = [&](int FeatureRequest::* output) {
    for (std::size_t i = first; i < features.size(); ++i) {
      features[i].*output = request.output_count++;
    }
  };

  for (std::size_t i = 0; i < wanted.sparse_types.size(); ++i) {
    features.push_back({.map = wanted.map,
                        .layout = FeatureLayout::kSparse,
                        .key = wanted.sparse_keys[i],
                        .dtype = wanted.sparse_types[i]});
  }
  number_outputs(&FeatureRequest::indices);
  number_outputs(&FeatureRequest::values);
  number_outputs(&FeatureRequest::dense_shape);

  first = features.size();
  for (int i = 0; i < std::ssize(wanted.dense_types); ++i) {
    features.push_back(dense_request(context, wanted, i, /*may_pad=*/!request.is_sequence));
  }
  number_outputs(&FeatureRequest::values);
  if (wanted.has_lengths) number_outputs(&FeatureRequest::lengths);

  first = features.size();
  for (std::size_t i = 0; i < wanted.ragged_types.size(); ++i) {
    require_dtype(wanted.split_types[i], kIndices);
    features.push_back({.map = wanted.map,
                        .layout = FeatureLayout::kRagged,
                        .key = wanted.ragged_keys[i],
                        .dtype = wanted.ragged_types[i],
                        .splits_dtype = wanted.split_types[i]});
  }
  number_outputs(&FeatureRequest::values);
  number_outputs(&FeatureRequest::record_splits);
  if (wanted.map == FeatureMap::kFeatureLists) number_outputs(&FeatureRequest::step_splits);

  for (const FeatureRequest& feature : features) require_dtype(feature.dtype, kFeatureDTypes);
}

// `rank` is that of the records, or -1 if they may be a scalar or a vector.
ParseRequest start_request(const OpContext& context, int rank, int names_input, bool is_sequence) {
  require_string_input(context, 0);
  const Shape batch = rank < 0 ? context.shape(0) : with_rank(context.shape(0), rank, "serialized");
  require(batch.rank() <= 1, "serialized must be a scalar or a vector, not of shape ", batch);
  if (names_input >= 0) {
    require_string_input(context, names_input);
    const Shape& names = context.shape(names_input);
    require(names.num_elements() <= 0 || names.is_compatible_with(batch),
            "the names have the shape ", names, ", but serialized has the shape ", batch);
  }
  return {.is_sequence = is_sequence, .batch = batch, .names_input = names_input};
}

void require_input_count(const OpContext& context, std::int64_t expected) {
  require(context.input_count() == expected, "the attributes ask for ", expected, " inputs, not ",
          context.input_count());
}

MapRequest example_attrs(const OpContext& context, std::vector<DType> dense_types,
                         const char* sparse_count_attr) {
  return read_map_attrs(context.attrs(), FeatureMap::kFeatures, "", std::move(dense_types),
                        sparse_count_attr);
}

ParseRequest request_of_example(const OpContext& context) {
  ParseRequest request = start_request(context, 1, 1, /*is_sequence=*/false);
  MapRequest wanted = example_attrs(context, context.attrs().get_dtypes("Tdense"), "Nsparse");
  check_dense_count(context.attrs(), "Ndense", wanted);
  int next = 2;
  wanted.sparse_keys = keys_in_scalars(context, next, wanted.sparse_types.size());
  wanted.dense_keys = keys_in_scalars(context, next, wanted.dense_types.size());
  wanted.first_default = next;
  require_input_count(context, next + std::ssize(wanted.dense_types));
  add_features(context, wanted, request);
  return request;
}

ParseRequest request_of_example_v2(const OpContext& context) {
  ParseRequest request = start_request(context, -1, 1, /*is_sequence=*/false);
  constexpr int kFirstDefault = 5;
  MapRequest wanted =
      example_attrs(context, dtypes_of_defaults(context, kFirstDefault), "num_sparse");
  read_key_vectors(context, 2, "", wanted);
  wanted.first_default = kFirstDefault;
  add_features(context, wanted, request);
  return request;
}

ParseRequest request_of_single_example(const OpContext& context) {
  ParseRequest request = start_request(context, 0, -1, /*is_sequence=*/false);
  MapRequest wanted = example_attrs(context, dtypes_of_defaults(context, 1), "num_sparse");
  wanted.sparse_keys = keys_in_attr(context, "sparse_keys", wanted.sparse_types.size());
  wanted.dense_keys = keys_in_attr(context, "dense_keys", wanted.dense_types.size());
  wanted.first_default = 1;
  add_features(context, wanted, request);
  return request;
}

MapRequest context_attrs(const OpContext& context, std::vector<DType> dense_types) {
  return read_map_attrs(context.attrs(), FeatureMap::kFeatures, "context_", std::move(dense_types),
                        "Ncontext_sparse");
}

MapRequest feature_list_attrs(const OpContext& context) {
  MapRequest lists = read_map_attrs(context.attrs(), FeatureMap::kFeatureLists, "feature_list_",
                                    context.attrs().get_dtypes("feature_list_dense_types"),
                                    "Nfeature_list_sparse");
  check_dense_count(context.attrs(), "Nfeature_list_dense", lists);
  return lists;
}

ParseRequest request_of_sequence(const OpContext& context) {
  ParseRequest request = start_request(context, 1, 1, /*is_sequence=*/true);
  request.optional_keys = context.attrs().get_strings("feature_list_dense_missing_assumed_empty");
  MapRequest wanted = context_attrs(context, dtypes_of_defaults(context, 2));
  check_dense_count(context.attrs(), "Ncontext_dense", wanted);
  wanted.sparse_keys = keys_in_attr(context, "context_sparse_keys", wanted.sparse_types.size());
  wanted.dense_keys = keys_in_attr(context, "context_dense_keys", wanted.dense_types.size());
  wanted.first_default = 2;
  add_features(context, wanted, request);

  MapRequest lists = feature_list_attrs(context);
  lists.sparse_keys = keys_in_attr(context, "feature_list_sparse_keys", lists.sparse_types.size());
  lists.dense_keys = keys_in_attr(context, "feature_list_dense_keys", lists.dense_types.size());
  lists.has_lengths = true;
  add_features(context, lists, request);
  return request;
}

ParseRequest request_of_sequence_v2(const OpContext& context) {
  ParseRequest request = start_request(context, -1, 1, /*is_sequence=*/true);
  constexpr int kFirstDefault = 9;
  MapRequest wanted = context_attrs(context, dtypes_of_defaults(context, kFirstDefault));
  read_key_vectors(context, 2, "context_", wanted);
  wanted.first_default = kFirstDefault;
  add_features(context, wanted, request);

  MapRequest lists = feature_list_attrs(context);
  read_key_vectors(context, 5, "feature_list_", lists);
  lists.has_lengths = true;
  add_features(context, lists, request);

  request.optional_flags_input = 8;
  if (const std::int64_t flags = context.shape(8).num_elements(); flags != kAny) {
    require_count("the length of feature_list_dense_missing_assumed_empty", flags,
                  std::ssize(lists.dense_types), "dense feature lists");
  }
  return request;
}

ParseRequest request_of_single_sequence(const OpContext& context) {
  MapRequest wanted = context_attrs(context, context.attrs().get_dtypes("Tcontext_dense"));
  check_dense_count(context.attrs(), "Ncontext_dense", wanted);
  MapRequest lists = feature_list_attrs(context);
  int next = 2;
  wanted.sparse_keys = keys_in_scalars(context, next, wanted.sparse_types.size());
  wanted.dense_keys = keys_in_scalars(context, next, wanted.dense_types.size());
  lists.sparse_keys = keys_in_scalars(context, next, lists.sparse_types.size());
  lists.dense_keys = keys_in_scalars(context, next, lists.dense_types.size());
  wanted.first_default = next;
  require_input_count(context, next + std::ssize(wanted.dense_types) + 1);

  ParseRequest request = start_request(context, 0, context.input_count() - 1, /*is_sequence=*/true);
  require_string_input(context, 1);
  with_rank(context.shape(1), 1, "feature_list_dense_missing_assumed_empty");
  request.optional_keys_input = 1;
  add_features(context, wanted, request);
  add_features(context, lists, request);
  return request;
}

using MakeRequest = ParseRequest (*)(const OpContext&);

ParseRequest request_of(const OpContext& context) {
  return std::any_cast<MakeRequest>(context.op().data)(context);
}

void add_parsing_op(OpRegistry& registry, OpDef op, MakeRequest make_request) {
  op.infer = [](InferContext& context) { add_parsed_outputs(context, request_of(context)); };
  op.prepare = [](PrepareContext& context) {
    return prepare_parsing(context, request_of(context));
  };
  op.gradient = kNoGradient;
  op.data = make_request;
  registry.add(std::move(op));
}

// Every attribute of the ops on sequences that has a default is a count of 0 or an empty list.
void add_sequence_op(OpRegistry& registry, OpDef op, std::initializer_list<const char*> optional,
                     MakeRequest make_request) {
  std::vector<const char*> names = {"Ncontext_sparse",          "context_sparse_types",
                                    "context_dense_shapes",     "Nfeature_list_sparse",
                                    "Nfeature_list_dense",      "feature_list_sparse_types",
                                    "feature_list_dense_types", "feature_list_dense_shapes"};
  names.insert(names.end(), optional);
  for (const char* name : names) {
    op.attrs.push_back(name);
    op.defaults.set(name, name[0] == 'N' ? AttrValue(0) : AttrValue(std::vector<std::int64_t>()));
  }
  add_parsing_op(registry, std::move(op), make_request);
}

void add_example_ops(OpRegistry& registry) {
  const Param text = input(DType::kString);
  const Param defaults = mixed_list("Tdense", kFeatureDTypes);
  add_parsing_op(registry,
                 {.name = "ParseExample",
                  .inputs = {inputs_counted_by_attrs(kFeatureDTypes)},
                  .attrs = {"Nsparse", "Ndense", "sparse_types", "Tdense", "dense_shapes"}},
                 request_of_example);
  add_parsing_op(registry,
                 {.name = "ParseExampleV2",
                  .inputs = {text, text, text, text, text, defaults},
                  .attrs = {"num_sparse", "sparse_types", "ragged_value_types",
                            "ragged_split_types", "dense_shapes"}},
                 request_of_example_v2);
  add_parsing_op(
      registry,
      {.name = "ParseSingleExample",
       .inputs = {text, defaults},
       .attrs = {"num_sparse", "sparse_keys", "dense_keys", "sparse_types", "dense_shapes"}},
      request_of_single_example);
}

void add_sequence_example_ops(OpRegistry& registry) {
  const Param text = input(DType::kString);
  const Param defaults = mixed_list("Tcontext_dense", kFeatureDTypes);
  add_sequence_op(
      registry,
      {.name = "ParseSequenceExample",
       .inputs = {text, text, defaults},
       .attrs = {"feature_list_dense_missing_assumed_empty", "context_sparse_keys",
                 "context_dense_keys", "feature_list_sparse_keys", "feature_list_dense_keys"}},
      {"Ncontext_dense"}, request_of_sequence);
  add_sequence_op(
      registry,
      {.name = "ParseSequenceExampleV2",
       .inputs = {text, text, text, text, text, text, text, text, input(DType::kBool), defaults}},
      {"context_ragged_value_types", "context_ragged_split_types",
       "feature_list_ragged_value_types", "feature_list_ragged_split_types"},
      request_of_sequence_v2);
  add_sequence_op(
      registry,
      {.name = "ParseSingleSequenceExample", .inputs = {inputs_counted_by_attrs(kFeatureDTypes)}},
      {"Ncontext_dense", "Tcontext_dense"}, request_of_single_sequence);
}

}  // namespace
}  // namespace io

void register_parse_example_ops(OpRegistry& registry) {
  io::add_example_ops(registry);
  io::add_sequence_example_ops(registry);
}

}  // namespace kiln
