#include <bit>
#include <string>
#include <vector>

#include "io/files/bytes.h"
#include "io/files/wire_format.h"
#include "kiln/io/parse.h"
#include "ops/common/builder.h"
#include "runtime/base/check.h"
#include "tests/ops/op_case.h"

namespace kiln::test {
namespace {

using namespace std::string_literals;
using ops::FixedLenFeature;
using ops::FixedLenSequenceFeature;
using ops::RaggedFeature;
using ops::VarLenFeature;
using DTypes = std::vector<DType>;
using Shapes = std::vector<Shape>;
using Texts = std::vector<std::string>;

constexpr DType kFloat = DType::kFloat32;
constexpr DType kInt = DType::kInt64;
constexpr DType kText = DType::kString;

// These write protobuf's wire format.

std::string field(int number, const std::string& value) {
  std::string bytes(1, static_cast<char>((number << 3) | 2));
  io::append_varint(bytes, value.size());
  return bytes + value;
}

std::string repeated(const Texts& items) {
  std::string bytes;
  for (const std::string& item : items) bytes += field(1, item);
  return bytes;
}

std::string bytes_list(const Texts& values) { return field(1, repeated(values)); }

std::string float_list(const std::vector<float>& values, bool packed = true) {
  std::string bytes;
  for (const float value : values) {
    if (!packed) bytes += '\x0d';
    io::append_number<std::uint32_t>(bytes, std::bit_cast<std::uint32_t>(value));
  }
  return field(2, packed && !values.empty() ? field(1, bytes) : bytes);
}

std::string int_list(const std::vector<std::int64_t>& values, bool packed = true) {
  std::string bytes;
  for (const std::int64_t value : values) {
    if (!packed) bytes += '\x08';
    io::append_varint(bytes, value);
  }
  return field(3, packed && !values.empty() ? field(1, bytes) : bytes);
}

std::string entry(const std::string& key, const std::string& value) {
  return field(1, key) + field(2, value);
}

std::string example(const Texts& entries) { return field(1, repeated(entries)); }
std::string feature_lists(const Texts& entries) { return field(2, repeated(entries)); }

Tensor texts(const Texts& values) { return Tensor::of<std::string>({std::ssize(values)}, values); }
Tensor text(const std::string& value) { return Tensor::scalar<std::string_view>(value); }

const Texts& examples() {
  static const Texts records = {
      example({entry("f", float_list({1, 2.5, -3, 4})), entry("i", int_list({7, -1})),
               entry("s", bytes_list({"a", "", "b\0c"s})), entry("other", int_list({1}))}),
      "",
      example({entry("s", bytes_list({})), entry("f", float_list({5, 6}, false)),
               entry("i", int_list({1LL << 40, 300}, false))}),
      example({entry("f", ""), entry("i", ""), entry("s", "")})};
  return records;
}

const Texts& sequences() {
  static const Texts records = {
      example({entry("id", int_list({4})), entry("tags", bytes_list({"x", "y"})),
               entry("w", float_list({1, 2, 3}))}) +
          feature_lists({entry("xy", repeated({float_list({1, 2}), float_list({3, 4}, false)})),
                         entry("words", repeated({bytes_list({"a"}), bytes_list({"b"})})),
                         entry("ids", repeated({int_list({1, 2, 3}), "", int_list({4})}))}),
      feature_lists({entry("xy", repeated({float_list({5, 6})})),
                     entry("ids", repeated({int_list({}), int_list({9})}))}),
      example({entry("id", int_list({5}))}) + feature_lists({entry("xy", "")})};
  return records;
}

void append(const ops::ParsedFeatures& parsed, std::vector<Output>& all) {
  for (const auto& [key, dense] : parsed.dense) all.push_back(dense);
  for (const auto& [key, sparse] : parsed.sparse) {
    all.insert(all.end(), {sparse.indices, sparse.values, sparse.dense_shape});
  }
  for (const auto& [key, ragged] : parsed.ragged) {
    all.push_back(ragged.flat_values);
    all.insert(all.end(), ragged.nested_row_splits.begin(), ragged.nested_row_splits.end());
  }
}

Builder parsing(const ops::FeatureSpecs& features, const ops::ParseExampleOptions& options = {}) {
  return [=](In x) {
    std::vector<Output> all;
    append(ops::parse_example(x[0], features, options), all);
    return all;
  };
}

Builder parsing_sequences(const ops::FeatureSpecs& context, const ops::FeatureSpecs& lists) {
  return [=](In x) {
    const ops::ParsedSequences parsed = ops::parse_sequence_example(x[0], context, lists);
    std::vector<Output> all;
    append(parsed.context, all);
    append(parsed.feature_lists, all);
    for (const auto& [key, lengths] : parsed.lengths) all.push_back(lengths);
    return all;
  };
}

Builder raw_op(const char* type, const Attrs& attrs) {
  return [=](In x) { return add_op(type, x.all(), attrs, {}, Location::here()); };
}

// A context feature and a feature list of each layout that the V1 ops have.
Attrs sequence_attrs(const Attrs& more) {
  Attrs attrs = {{"Ncontext_sparse", 1},
                 {"Ncontext_dense", 1},
                 {"Nfeature_list_sparse", 1},
                 {"Nfeature_list_dense", 1},
                 {"context_sparse_types", DTypes{kText}},
                 {"context_dense_shapes", Shapes{Shape()}},
                 {"feature_list_sparse_types", DTypes{kInt}},
                 {"feature_list_dense_types", DTypes{kText}},
                 {"feature_list_dense_shapes", Shapes{Shape()}}};
  attrs.add_missing(more);
  return attrs;
}

}  // namespace

KILN_OP_CASES(cases) {
  const ops::FeatureSpecs sparse = {
      {"f", VarLenFeature{kFloat}}, {"i", VarLenFeature{kInt}}, {"s", VarLenFeature{kText}}};
  const ops::FeatureSpecs ragged = {{"f", RaggedFeature{kFloat}},
                                    {"i", RaggedFeature{kInt, DType::kInt64}},
                                    {"s", RaggedFeature{kText}}};
  const ops::FeatureSpecs dense = {{"f", FixedLenSequenceFeature{{2}, kFloat, true, -1}},
                                   {"i", FixedLenFeature{{2, 1}, kInt, {{8}, {9}}}},
                                   {"s", FixedLenSequenceFeature{{}, kText, true}},
                                   {"absent", FixedLenFeature{{}, kText, text("none")}}};
  const std::vector<std::pair<std::string, Tensor>> batches = {{"batch", texts(examples())},
                                                               {"no_records", texts({})},
                                                               {"scalar", text(examples()[0])},
                                                               {"no_kinds", text(examples()[3])}};
  for (const auto& [name, records] : batches) {
    cases.add("sparse_" + name, {records}, parsing(sparse));
    cases.add("ragged_" + name, {records}, parsing(ragged)).needs_rank();
    cases.add("dense_" + name, {records}, parsing(dense));
  }
  const Tensor concatenated = texts({examples()[0] + examples()[2], examples()[0] + examples()[3]});
  cases.add("concatenated_sparse", {concatenated}, parsing(sparse));
  cases.add("concatenated_dense", {concatenated}, parsing(dense));
  cases.add("concatenated_scalar", {text(examples()[0] + examples()[3])}, parsing(sparse));
  cases.add("unknown_fields", {texts({"\x10\x05" + examples()[0] + field(7, "x"), "junk"})},
            parsing(sparse));
  cases.add("only_defaults", {texts({"", ""}), floats({1, 2})}, [](In x) {
    return ops::parse_example(x[0], {{"f", FixedLenFeature{{2}, kFloat, x[1]}}}).dense.at("f");
  });

  const Tensor batch = texts(examples());
  cases
      .add("required", {batch},
           parsing({{"i", FixedLenFeature{{2}, kInt}}},
                   {.example_names = texts({"a", "b", "c", "d"})}))
      .fails("Name: 'b', Feature: i (data type: int64) is required");
  cases.add("wrong_dtype", {batch}, parsing({{"f", VarLenFeature{kInt}}})).fails("don't match");
  cases.add("wrong_count", {batch}, parsing({{"f", FixedLenFeature{{3}}}})).fails("!= expected");
  cases.add("wrong_stride", {batch}, parsing({{"f", FixedLenSequenceFeature{{3}, kFloat, true}}}))
      .fails("multiple of stride");
  cases.add("empty_stride", {batch}, parsing({{"f", FixedLenSequenceFeature{{0}, kFloat, true}}}))
      .fails("multiple of stride");
  cases.add("wrong_default", {batch}, parsing({{"f", FixedLenFeature{{3}, kFloat, {1, 2}}}}))
      .fails("not compatible");
  cases.add("unsupported_dtype", {batch}, parsing({{"f", VarLenFeature{DType::kInt32}}}))
      .fails("int32");
  cases.add("wrong_names", {batch}, parsing(sparse, {.example_names = texts({"a"})}))
      .fails("names");
  cases.add("matrix_of_records", {batch.reshaped({2, 2})}, parsing(sparse))
      .fails("scalar or a vector");
  cases.add("cut_record", {text(examples()[0].substr(0, 12))}, parsing(sparse))
      .fails("Could not parse");
  cases
      .add("cut_varint", {text(example({entry("i", field(3, field(1, "\x80")))}))}, parsing(sparse))
      .fails("Can't parse");
  cases.add("cut_float", {text(example({entry("f", field(2, "\x0dxy"))}))}, parsing(sparse))
      .fails("Can't parse");

  const Attrs v1 = {{"Nsparse", 1},
                    {"Ndense", 2},
                    {"sparse_types", DTypes{kText}},
                    {"Tdense", DTypes{kFloat, kInt}},
                    {"dense_shapes", Shapes{Shape{kAny}, Shape{2}}}};
  cases.add("v1",
            {batch, texts({}), text("s"), text("f"), text("i"), floats({0.5}),
             Tensor::of<std::int64_t>({2}, {1, 2})},
            raw_op("ParseExample", v1));
  cases.add("v1_too_few_inputs", {batch, texts({}), text("s")}, raw_op("ParseExample", v1))
      .fails("inputs");
  cases.add("single", {text(examples()[0]), Tensor(kFloat, {0}), floats({3})},
            raw_op("ParseSingleExample", {{"num_sparse", 2},
                                          {"sparse_keys", Texts{"s", "absent"}},
                                          {"sparse_types", DTypes{kText, kInt}},
                                          {"dense_keys", Texts{"f", "g"}},
                                          {"dense_shapes", Shapes{Shape{2, 2}, Shape{1}}}}));
  cases.add("single_only_defaults", {text(""), floats({3})},
            raw_op("ParseSingleExample", {{"num_sparse", 0},
                                          {"sparse_keys", Texts{}},
                                          {"sparse_types", DTypes{}},
                                          {"dense_keys", Texts{"g"}},
                                          {"dense_shapes", Shapes{Shape{1}}}}));
}

KILN_OP_CASES(cases) {
  const Tensor batch = texts(sequences());
  const Tensor first = text(sequences()[0]);
  const ops::FeatureSpecs context = {{"id", FixedLenFeature{{}, kInt, -1}},
                                     {"tags", VarLenFeature{kText}},
                                     {"w", RaggedFeature{kFloat}}};
  const ops::FeatureSpecs lists = {{"xy", FixedLenSequenceFeature{{2}}},
                                   {"words", FixedLenSequenceFeature{{}, kText, true}},
                                   {"ids", VarLenFeature{kInt}}};
  const ops::FeatureSpecs ragged = {{"ids", RaggedFeature{kInt}},
                                    {"words", RaggedFeature{kText, DType::kInt64}}};
  cases.add("sequences", {batch}, parsing_sequences(context, lists)).needs_rank();
  cases.add("sequence_scalar", {first}, parsing_sequences(context, lists)).needs_rank();
  cases.add("sequences_ragged", {batch}, parsing_sequences({}, ragged)).needs_rank();
  cases.add("sequence_scalar_ragged", {first}, parsing_sequences({}, ragged)).needs_rank();
  cases.add("sequences_none", {texts({})}, parsing_sequences({}, lists));
  cases.add("sequences_concatenated", {texts({sequences()[0] + sequences()[1]})},
            parsing_sequences({}, lists));
  cases.add("sequences_only_defaults", {texts({""}), floats({2})}, [](In x) {
    return ops::parse_sequence_example(x[0], {{"c", FixedLenFeature{{1}, kFloat, x[1]}}}, {})
        .context.dense.at("c");
  });
  cases
      .add("list_required", {batch},
           parsing_sequences({}, {{"words", FixedLenSequenceFeature{{}, kText}}}))
      .fails("Feature list 'words' is required");
  cases
      .add("list_uneven", {first},
           parsing_sequences({}, {{"ids", FixedLenSequenceFeature{{3}, kInt}}}))
      .fails("!= expected");
  cases
      .add("list_malformed", {text(feature_lists({entry("ids", "\x0a\x09")}))},
           parsing_sequences({}, ragged))
      .fails("Can't parse");
  cases.add("list_of_fixed_length", {batch}, parsing_sequences({}, {{"xy", FixedLenFeature{}}}))
      .fails("cannot be a FixedLenFeature");

  const auto v1 = [](const char* context_key) {
    return raw_op("ParseSequenceExample",
                  sequence_attrs({{"context_sparse_keys", Texts{"tags"}},
                                  {"context_dense_keys", Texts{context_key}},
                                  {"feature_list_sparse_keys", Texts{"ids"}},
                                  {"feature_list_dense_keys", Texts{"words"}},
                                  {"feature_list_dense_missing_assumed_empty", Texts{"words"}}}));
  };
  const Tensor minus_one = Tensor::scalar<std::int64_t>(-1);
  cases.add("sequences_v1", {batch, texts({}), minus_one}, v1("id"));
  cases.add("sequences_v1_default", {batch, texts({}), minus_one}, v1("absent"));
  // TensorFlow 2.19's kernel for this op misses keys that the record has; that of 1.14 does not.
  const auto with_v2 = [](In x) {
    const ops::ParsedSequences parsed = ops::parse_sequence_example(
        x[0], {{"tags", VarLenFeature{kText}}, {"id", FixedLenFeature{{}, kInt, x[6]}}},
        {{"ids", VarLenFeature{kInt}}, {"words", FixedLenSequenceFeature{{}, kText, true}}});
    const ops::SparseTensor& tags = parsed.context.sparse.at("tags");
    const ops::SparseTensor& ids = parsed.feature_lists.sparse.at("ids");
    return Results{
        tags.indices, tags.values, tags.dense_shape, parsed.context.dense.at("id"),
        ids.indices,  ids.values,  ids.dense_shape,  parsed.feature_lists.dense.at("words")};
  };
  for (int i = 0; i < 2; ++i) {
    cases
        .add(cat("single_sequence_", i),
             {text(sequences()[i]), texts({"words"}), text("tags"), text("id"), text("ids"),
              text("words"), minus_one, text("name")},
             raw_op("ParseSingleSequenceExample",
                    sequence_attrs({{"Tcontext_dense", DTypes{kInt}}})))
        .same_as(with_v2);
  }
}

KILN_OP_CASES(cases) {
  const std::vector<std::pair<std::string, Input>> tensors = {
      {"floats", f32({2, 3}).differentiated(false)},
      {"scalar", i64({})},
      {"empty", i32({2, 0})},
      {"bools", bools({3})},
      {"strings", texts({"a", "", "\xff\0"s})}};
  for (const auto& [name, tensor] : tensors) {
    cases.add("tensor_" + name, {tensor}, [](In x) { return ops::serialize_tensor(x[0]); })
        .allocates();
  }
  const auto parse_as = [](DType dtype) -> Builder {
    return [=](In x) { return ops::parse_tensor(x[0], dtype); };
  };
  const std::string three = field(2, field(2, "\x08\x03"));
  cases.add("parse_content", {text("\x08\x04" + three + field(4, "abc"))}, parse_as(DType::kUInt8))
      .allocates();
  cases
      .add("parse_repeated", {text("\x08\x03" + three + field(7, "\x01\x02"))},
           parse_as(DType::kInt32))
      .allocates();
  cases
      .add("parse_strings",
           {text("\x08\x07" + three + field(8, "a") + field(8, "") + field(8, "bc"))},
           parse_as(kText))
      .allocates();
  cases.add("parse_other_dtype", {text("\x08\x03" + three)}, parse_as(kFloat))
      .fails("Type mismatch");
  cases.add("parse_short_content", {text("\x08\x01" + three + field(4, "abc"))}, parse_as(kFloat))
      .fails("Cannot parse tensor");
  cases.add("parse_garbage", {text("bogus")}, parse_as(kFloat)).fails("Could not parse");
  cases
      .add("parse_huge", {text("\x08\x01" + field(2, field(2, "\x08\x80\x80\x80\x80\x10")))},
           parse_as(kFloat))
      .fails("limit of 256 MiB");

  const auto from_json = [](In x) { return ops::decode_json_example(x[0]); };
  cases
      .add("json",
           {texts({R"({"features": {"feature": {"a": {"floatList": {"value": [1, 2.5]}},
                                 "b": {"bytes_list": {"value": ["aGk="]}},
                                 "c": {"int64List": {"value": ["-3", 4]}}}}})",
                   "{}"})},
           from_json)
      .allocates();
  cases.add("json_malformed", {text("{]")}, from_json).fails("Error while parsing JSON");
}

KILN_OP_CASES(cases) {
  // "kiln kiln kiln kiln", deflated.
  const std::string deflated = "\xcb\xce\xcc\xc9\x53\xc8\x46\x21\x00"s;
  const std::string zlib = "\x78\x9c" + deflated + "\x46\xeb\x07\x19"s;
  const std::string gzip =
      "\x1f\x8b\x08\0\0\0\0\0\0\x03"s + deflated + "\x35\xb2\xbc\x3f\x13\x00\x00\x00"s;
  const auto expanding = [](ops::Compression compression) -> Builder {
    return [=](In x) { return ops::decode_compressed(x[0], compression); };
  };
  cases.add("compressed_not", {texts({"a", ""})}, expanding(ops::Compression::kNone));
  cases
      .add("compressed_zlib", {texts({zlib, "", zlib.substr(0, 6)})},
           expanding(ops::Compression::kZlib))
      .allocates();
  cases.add("compressed_gzip", {texts({gzip, gzip + gzip})}, expanding(ops::Compression::kGzip))
      .allocates();
  cases.add("compressed_otherwise", {text(gzip)}, expanding(ops::Compression::kZlib))
      .fails("does not expand");
}

}  // namespace kiln::test
