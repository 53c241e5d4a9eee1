// What a node asks of a batch of records. The six ops that parse them differ only in how their
// inputs and attributes spell this, so they share one shape rule and one kernel.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/ops/examples/example_reader.h"
#include "runtime/op/op.h"

namespace kiln::io {

// A key is an element of an input, or else the text of an attribute.
struct KeySource {
  int input = -1;
  std::int64_t element = 0;
  std::string text{};
};

enum class FeatureLayout : std::uint8_t {
  kDense,   // Each feature has exactly the values of `shape`.
  kPadded,  // A feature has any multiple of them, and is padded to the longest in the batch.
  kSparse,
  kRagged,
};

struct FeatureRequest {
  FeatureMap map = FeatureMap::kFeatures;
  FeatureLayout layout = FeatureLayout::kDense;
  KeySource key{};
  DType dtype = DType::kInvalid;
  Shape shape{};                         // Of a dense feature, or of one row of a padded one.
  DType splits_dtype = DType::kInvalid;  // Of a ragged feature.
  int default_input = -1;                // The default or the padding; -1 if there is none.

  // The positions of its outputs; -1 for those that it lacks.
  int values = -1;
  int indices = -1;
  int dense_shape = -1;
  int lengths = -1;        // The steps in each record.
  int record_splits = -1;  // Where each record begins: among the values, or else among the steps.
  int step_splits = -1;    // Where each step begins among the values.

  bool is_list() const { return map == FeatureMap::kFeatureLists; }
};

// The records are in input 0.
struct ParseRequest {
  bool is_sequence = false;
  Shape batch{};         // The shape of the records: a vector, or a scalar for one alone.
  int names_input = -1;  // Names for the records, which only errors use; -1 if there are none.
  std::vector<FeatureRequest> features{};
  int output_count = 0;

  // The dense feature lists that a record may lack. An op gives their keys in an attribute or in an
  // input, or else has an input with a flag for each dense feature list.
  std::vector<std::string> optional_keys{};
  int optional_keys_input = -1;
  std::int64_t optional_key_count = 0;  // In that input. Set by prepare_parsing().
  int optional_flags_input = -1;
};

void add_parsed_outputs(InferContext& context, const ParseRequest& request);
Kernel prepare_parsing(PrepareContext& context, ParseRequest request);

}  // namespace kiln::io
