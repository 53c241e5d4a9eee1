// Reading tf.Example and tf.SequenceExample records where they lie, without building messages.
//
// A feature is a list of strings, of float32 or of int64; one with none of the three has no kind.
// An Example maps keys to features. A SequenceExample has such a map too, its context, and a second
// one that maps keys to feature lists, which hold one feature for each step.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "kiln/dtype.h"
#include "runtime/base/function_ref.h"

namespace kiln::io {

// A record's maps, by their field numbers.
enum class FeatureMap : std::uint8_t { kFeatures = 1, kFeatureLists = 2 };

using VisitEntry = FunctionRef<void(FeatureMap map, std::string_view key, std::string_view value)>;

// Visits the entries of a record's maps in order. A key comes again if records were concatenated.
// False if the record is malformed.
bool visit_entries(std::string_view record, bool has_feature_lists, VisitEntry visit);

// Takes the next step's feature off the front of a feature list. Nothing if it is malformed.
std::optional<std::string_view> take_step(std::string_view& feature_list);

struct FeatureValues {
  DType dtype = DType::kInvalid;  // kInvalid for a feature with no kind.
  std::string_view encoded{};
};

// Nothing if the feature is malformed.
std::optional<FeatureValues> values_of_feature(std::string_view feature);

// Returns the number of values, or nothing if they are malformed. Writes them to `out` unless that
// is null. Strings are written as views of the record.
std::optional<std::int64_t> read_values(const FeatureValues& values, std::byte* out);

}  // namespace kiln::io
