/// \file
/// Ops that parse tf.Example records and serialized tensors in the graph.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>

#include "kiln/operand.h"
#include "kiln/ops/ragged.h"
#include "kiln/ops/sparse.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// A feature with exactly as many values as `shape` has elements.
struct FixedLenFeature {
  Shape shape{};                  ///< The shape in one record.
  DType dtype = DType::kFloat32;  ///< float32, int64 or string.
  /// For a record that lacks the feature; it has `shape`. Without one, such a record is an error.
  Operand default_value = std::nullopt;
};

/// Any number of rows of `shape`, padded to the most in the batch. In an Example they are the
/// values of one feature; in a feature list, each step is a row.
struct FixedLenSequenceFeature {
  Shape shape{};                  ///< The shape of one row.
  DType dtype = DType::kFloat32;  ///< float32, int64 or string.
  bool allow_missing = false;  ///< Whether a record may lack it. For an Example, this must be true.
  /// The scalar to pad an Example's feature with. By default, and in a feature list, 0 or "".
  Operand default_value = std::nullopt;
};

/// A feature with any number of values, as a SparseTensor.
struct VarLenFeature {
  DType dtype = DType::kFloat32;  ///< float32, int64 or string.
};

/// A feature with any number of values, as a RaggedTensor.
struct RaggedFeature {
  DType dtype = DType::kFloat32;           ///< float32, int64 or string.
  DType row_splits_dtype = DType::kInt32;  ///< int32 or int64.
};

/// The features to parse, by key.
using FeatureSpecs =
    std::map<std::string,
             std::variant<FixedLenFeature, FixedLenSequenceFeature, VarLenFeature, RaggedFeature>>;

/// Parsed features, by key. If the records were a vector, each has a first axis for them.
struct ParsedFeatures {
  std::map<std::string, Output> dense{};  ///< Each FixedLenFeature and FixedLenSequenceFeature.
  std::map<std::string, SparseTensor> sparse{};  ///< Each VarLenFeature.
  std::map<std::string, RaggedTensor> ragged{};  ///< Each RaggedFeature.
};

/// The options of parse_example() and parse_sequence_example().
struct ParseExampleOptions {
  Operand example_names = std::nullopt;  ///< A string for each record, to name it in errors.
  std::string name{};                    ///< The node's name.
};

/// Parses a vector of serialized tf.Example records, or a scalar for one. Other keys are ignored,
/// and if a record has a key twice, the last counts. The rank must be known for a RaggedFeature.
///
///     ops::parse_example(records, {{"age", ops::FixedLenFeature{.dtype = DType::kInt64}},
///                                  {"tags", ops::VarLenFeature{DType::kString}}})
ParsedFeatures parse_example(const Operand& serialized, const FeatureSpecs& features,
                             const ParseExampleOptions& options = {},
                             Location where = Location::here());

/// The results of parse_sequence_example().
struct ParsedSequences {
  ParsedFeatures context{};        ///< The context features.
  ParsedFeatures feature_lists{};  ///< The feature lists, with an axis for the steps.
  /// For each dense feature list, the int64 number of steps in each record.
  std::map<std::string, Output> lengths{};
};

/// Parses a vector of serialized tf.SequenceExample records, or a scalar for one. A dense feature
/// is a FixedLenFeature in `context_features`, and a FixedLenSequenceFeature in
/// `sequence_features`.
ParsedSequences parse_sequence_example(const Operand& serialized,
                                       const FeatureSpecs& context_features,
                                       const FeatureSpecs& sequence_features,
                                       const ParseExampleOptions& options = {},
                                       Location where = Location::here());

/// Turns each tf.Example from protobuf's JSON form into the binary one that parse_example() takes.
Output decode_json_example(const Operand& json_examples, const OpOptions& options = {},
                           Location where = Location::here());

/// A scalar string that holds `tensor` as a TensorProto.
Output serialize_tensor(const Operand& tensor, const OpOptions& options = {},
                        Location where = Location::here());

/// The tensor in a scalar string that serialize_tensor() made. Its dtype must be `out_type`.
Output parse_tensor(const Operand& serialized, DType out_type, const OpOptions& options = {},
                    Location where = Location::here());

/// How the strings of decode_compressed() are compressed.
enum class Compression : std::uint8_t {
  kNone,  ///< They are not.
  kZlib,  ///< Deflate, with zlib's header.
  kGzip,  ///< Deflate, with gzip's header.
};

/// Expands each string, to at most 2 GiB. One that is cut short gives the part that it holds.
Output decode_compressed(const Operand& bytes, Compression compression,
                         const OpOptions& options = {}, Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
