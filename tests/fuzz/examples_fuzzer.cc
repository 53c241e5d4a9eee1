// The ops that parse tf.Example records, tensors and compressed strings.
#include "kiln/io/parse.h"
#include "ops/common/builder.h"
#include "tests/fuzz/op_fuzzer.h"

namespace kiln::fuzzing {
namespace {

using DTypes = std::vector<DType>;
using Shapes = std::vector<Shape>;
using Texts = std::vector<std::string>;

// The seeds have a feature and a feature list under each of these keys.
struct Key {
  std::string text;
  DType dtype;
};

Key pick_key(OpInput& input) {
  return input.pick<Key>({{"f", DType::kFloat32}, {"i", DType::kInt64}, {"s", DType::kString}});
}

Shape pick_shape(OpInput& input) { return input.pick<Shape>({{2}, {}, {1, 2}, {0}, {3}}); }

ops::FeatureSpecs::mapped_type pick_spec(OpInput& input, DType dtype) {
  const Shape shape = pick_shape(input);
  switch (input.number(0, 5)) {
    case 0:
      return ops::VarLenFeature{dtype};
    case 1:
      return ops::RaggedFeature{dtype, DType::kInt32};
    case 2:
      return ops::RaggedFeature{dtype, DType::kInt64};
    case 3:
      return ops::FixedLenSequenceFeature{shape, dtype, true};
    case 4:
      return ops::FixedLenFeature{shape, dtype, Tensor(dtype, shape)};
    default:
      return ops::FixedLenFeature{shape, dtype};
  }
}

Output parse_v2(OpInput& input, bool is_sequence) {
  const Output records = input.flag() ? input.scalar() : input.vector();
  const Key key = pick_key(input);
  ops::FeatureSpecs specs = {{key.text, pick_spec(input, key.dtype)}};
  specs.emplace("other", ops::VarLenFeature{DType::kString});
  if (!is_sequence) return ops::parse_example(records, specs).sparse.at("other").values;
  const ops::FeatureSpecs lists = {{key.text, pick_spec(input, key.dtype)}};
  return ops::parse_sequence_example(records, specs, lists).context.sparse.at("other").values;
}

// The four older ops, with one sparse and one dense feature in each map.
Output parse_v1(OpInput& input) {
  const int version = input.number(0, 3);
  const Key sparse = pick_key(input);
  const Key dense = pick_key(input);
  const Shape shape = pick_shape(input);
  const Tensor fallback(dense.dtype, input.flag() ? Shape{0} : shape);
  const Tensor no_names(DType::kString, {0});
  const Texts optional = input.flag() ? Texts{} : Texts{dense.text};
  if (version < 2) {
    Attrs attrs = {{"sparse_types", DTypes{sparse.dtype}}, {"dense_shapes", Shapes{shape}}};
    if (version == 0) {
      attrs.set("Nsparse", 1).set("Ndense", 1).set("Tdense", DTypes{dense.dtype});
      return add_tensor("ParseExample",
                        {input.vector(), no_names, sparse.text, dense.text, fallback}, attrs);
    }
    attrs.set("num_sparse", 1)
        .set("sparse_keys", Texts{sparse.text})
        .set("dense_keys", Texts{dense.text});
    return add_tensor("ParseSingleExample", {input.scalar(), fallback}, attrs);
  }

  Attrs attrs = {{"feature_list_dense_types", DTypes{dense.dtype}}};
  for (const std::string map : {"context", "feature_list"}) {
    attrs.set("N" + map + "_sparse", 1).set("N" + map + "_dense", 1);
    attrs.set(map + "_sparse_types", DTypes{sparse.dtype})
        .set(map + "_dense_shapes", Shapes{shape});
    if (version == 2) {
      attrs.set(map + "_sparse_keys", Texts{sparse.text})
          .set(map + "_dense_keys", Texts{dense.text});
    }
  }
  if (version == 2) {
    attrs.set("feature_list_dense_missing_assumed_empty", optional);
    return add_tensor("ParseSequenceExample", {input.vector(), no_names, fallback}, attrs);
  }
  return add_tensor("ParseSingleSequenceExample",
                    {input.scalar(), Tensor::of<std::string>({std::ssize(optional)}, optional),
                     sparse.text, dense.text, sparse.text, dense.text, fallback, no_names},
                    attrs.set("Tcontext_dense", DTypes{dense.dtype}));
}

Output build(OpInput& input) {
  switch (input.number(0, 5)) {
    case 0:
      return parse_v2(input, /*is_sequence=*/false);
    case 1:
      return parse_v2(input, /*is_sequence=*/true);
    case 2:
      return parse_v1(input);
    case 3:
      return ops::parse_tensor(input.scalar(), static_cast<DType>(input.number(0, 23)));
    case 4:
      return ops::decode_compressed(input.vector(),
                                    input.pick({ops::Compression::kZlib, ops::Compression::kGzip}));
    default:
      return ops::decode_json_example(input.scalar());
  }
}

}  // namespace
}  // namespace kiln::fuzzing

KILN_FUZZER(bytes) { kiln::fuzzing::fuzz_op(bytes, kiln::fuzzing::build); }
