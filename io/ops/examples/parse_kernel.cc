// The outputs and the kernel of the ops that parse records.
//
// The kernel first walks each record once, and notes where the wanted features lie. Then, for one
// key at a time, it counts the values, allocates the outputs and fills them.
#include <algorithm>
#include <cstring>
#include <limits>
#include <memory>
#include <span>
#include <tuple>
#include <utility>

#include "io/files/file.h"
#include "io/ops/examples/parse_request.h"

namespace kiln::io {
namespace {

void describe_outputs(const FeatureRequest& feature, const Shape& batch,
                      std::vector<TensorInfo>& outputs) {
  const auto describe = [&](int output, DType dtype, const Shape& shape) {
    if (output < 0) return;
    outputs[output].dtype = dtype;
    outputs[output].shape = shape;
  };
  if (feature.layout == FeatureLayout::kDense || feature.layout == FeatureLayout::kPadded) {
    Shape leading = batch;
    if (feature.is_list() || feature.layout == FeatureLayout::kPadded) leading.push_back(kAny);
    describe(feature.values, feature.dtype, concat_shapes(leading, feature.shape));
    describe(feature.lengths, DType::kInt64, batch);
    return;
  }
  const std::int64_t rank = batch.has_rank() ? batch.rank() + (feature.is_list() ? 2 : 1) : kAny;
  describe(feature.values, feature.dtype, {kAny});
  describe(feature.indices, DType::kInt64, {kAny, rank});
  describe(feature.dense_shape, DType::kInt64, {rank});
  describe(feature.step_splits, feature.splits_dtype, {kAny});
}

// One record alone has no splits. TensorFlow then gives an empty vector for an Example, and a
// scalar for a SequenceExample.
Shape shape_of_record_splits(const Shape& batch, bool is_sequence) {
  if (batch.rank() == 1) return {add_dims(batch[0], 1)};
  if (is_sequence) return batch;
  return {batch.has_rank() ? 0 : kAny};
}

// Where a record has the feature or feature list of one key, if it has.
using Found = std::optional<std::string_view>;

struct WantedKey {
  FeatureMap map = FeatureMap::kFeatures;
  std::string_view text{};
  std::size_t feature = 0;

  // Most keys differ in length, which is quicker to compare.
  bool operator<(const WantedKey& other) const {
    return std::tuple(map, text.size(), text) <
           std::tuple(other.map, other.text.size(), other.text);
  }
};

std::string_view key_of(const FeatureRequest& feature, const RunContext& run) {
  const KeySource& key = feature.key;
  return key.input < 0 ? key.text : run.input<std::string_view>(key.input)[key.element];
}

std::string name_of_record(const ParseRequest& request, const RunContext& run,
                           std::int64_t record) {
  const int names = request.names_input;
  return names < 0 ? "<unknown>" : quote(run.input<std::string_view>(names)[record]);
}

// Of two entries with one key the last counts, unless it is an Example's and has no kind. Even
// then it empties a sparse or ragged feature in a batch, as in TensorFlow.
bool entry_counts(const ParseRequest& request, const FeatureRequest& feature,
                  std::string_view value) {
  if (!value.empty() || request.is_sequence) return true;
  return request.batch.rank() == 1 &&
         (feature.layout == FeatureLayout::kSparse || feature.layout == FeatureLayout::kRagged);
}

// Returns a table with a row for each wanted feature, and a column for each record.
std::span<const Found> find_features(const ParseRequest& request, RunContext& run) {
  const std::vector<FeatureRequest>& features = request.features;
  const std::int64_t records = request.batch.num_elements();
  const std::span<WantedKey> keys = run.temporary<WantedKey>(features.size());
  for (std::size_t i = 0; i < features.size(); ++i) {
    keys[i] = {.map = features[i].map, .text = key_of(features[i], run), .feature = i};
  }
  std::sort(keys.begin(), keys.end());

  const std::span<Found> table = run.temporary<Found>(multiply_dims(std::ssize(features), records));
  std::uninitialized_fill(table.begin(), table.end(), Found());
  for (std::int64_t record = 0; record < records; ++record) {
    const auto note = [&](FeatureMap map, std::string_view text, std::string_view value) {
      auto key = std::lower_bound(keys.begin(), keys.end(), WantedKey{.map = map, .text = text});
      for (; key != keys.end() && key->map == map && key->text == text; ++key) {
        if (entry_counts(request, features[key->feature], value)) {
          table[(key->feature * records) + record] = value;
        }
      }
    };
    const std::string_view bytes = run.input<std::string_view>(0)[record];
    if (!visit_entries(bytes, request.is_sequence, note)) {
      fail("Could not parse example input, value: ", quote(bytes), ". Record ", record,
           " is not a ", request.is_sequence ? "tf.SequenceExample" : "tf.Example");
    }
  }
  return table;
}

// Fills the outputs of one key. A feature is handled as a feature list with one step.
class FeatureWriter {
 public:
  FeatureWriter(const ParseRequest& request, const FeatureRequest& feature,
                std::span<const Found> found, RunContext& run)
      : request_(request),
        feature_(feature),
        found_(found),
        run_(run),
        size_(size_of(feature.dtype)) {}

  void write_dense() const {
    const std::int64_t count = feature_.shape.num_elements();
    std::byte* out = run_.output(feature_.values);
    for (std::int64_t record = 0; record < records(); ++record, out += count * size_) {
      if (found_[record]) {
        read_exactly(record, *found_[record], count, out);
      } else if (feature_.default_input >= 0) {
        std::memcpy(out, run_.input(feature_.default_input), count * size_);
      } else {
        fail("Name: ", name_of_record(request_, run_, record), ", Feature: ", printable(key()),
             " (data type: ", feature_.dtype, ") is required but could not be found. Record ",
             record, " lacks it, and it has no default");
      }
    }
  }

  void write_padded() const {
    const std::int64_t row = feature_.shape.num_elements();
    const std::int64_t rows = row == 0 ? 0 : measure().most_values / row;
    std::byte* out = allocate_rows(rows);
    for (std::int64_t record = 0; record < records(); ++record) {
      const std::string_view feature = found_[record].value_or("");
      const std::int64_t count = read(record, feature, nullptr);
      if (row == 0 ? count != 0 : count % row != 0) {
        refuse(record, cat("Number of values is not a multiple of stride length. The feature has ",
                           count, ", and a row has the shape ", feature_.shape));
      }
      read(record, feature, out);
      out = pad(out + (count * size_), (rows * row) - count);
    }
  }

  void write_dense_list(bool may_be_missing) const {
    const std::int64_t row = feature_.shape.num_elements();
    for (std::int64_t record = 0; record < records(); ++record) {
      if (!found_[record] && !may_be_missing) {
        fail("Name: ", name_of_record(request_, run_, record), ", Feature list ", quote(key()),
             " is required but could not be found. Record ", record, " lacks it");
      }
      for_each_step(record,
                    [&](std::string_view step) { read_exactly(record, step, row, nullptr); });
    }
    const std::int64_t most_steps = measure().most_steps;
    std::byte* out = allocate_rows(most_steps);
    for (std::int64_t record = 0; record < records(); ++record) {
      const std::int64_t steps = for_each_step(
          record, [&](std::string_view step) { out += read(record, step, out) * size_; });
      out = pad(out, (most_steps - steps) * row);
      if (feature_.lengths >= 0) run_.output<std::int64_t>(feature_.lengths)[record] = steps;
    }
  }

  void write_sparse() const {
    const Sizes sizes = measure();
    Shape dense = request_.batch;
    if (feature_.is_list()) dense.push_back(sizes.most_steps);
    dense.push_back(sizes.most_values);
    std::ranges::copy(dense, run_.output<std::int64_t>(feature_.dense_shape));

    std::byte* out = run_.allocate_output(feature_.values, {sizes.values});
    auto* index =
        run_.allocate_output<std::int64_t>(feature_.indices, {sizes.values, dense.rank()});
    for (std::int64_t record = 0; record < records(); ++record) {
      std::int64_t step_number = 0;
      for_each_step(record, [&](std::string_view step) {
        const std::int64_t count = read(record, step, out);
        out += count * size_;
        for (std::int64_t i = 0; i < count; ++i) {
          if (is_batch()) *index++ = record;
          if (feature_.is_list()) *index++ = step_number;
          *index++ = i;
        }
        ++step_number;
      });
    }
  }

  void write_ragged() const {
    const Sizes sizes = measure();
    require(feature_.splits_dtype == DType::kInt64 ||
                std::max(sizes.values, sizes.steps) <= std::numeric_limits<std::int32_t>::max(),
            "the feature ", quote(key()), " has too many values for int32 row splits");
    std::byte* out = run_.allocate_output(feature_.values, {sizes.values});
    if (feature_.is_list()) {
      run_.allocate_output(feature_.step_splits, {sizes.steps + 1});
      set_split(feature_.step_splits, 0, 0);
    }
    if (is_batch() || request_.is_sequence) set_split(feature_.record_splits, 0, 0);
    std::int64_t values = 0;
    std::int64_t steps = 0;
    for (std::int64_t record = 0; record < records(); ++record) {
      for_each_step(record, [&](std::string_view step) {
        values += read(record, step, out + (values * size_));
        if (feature_.is_list()) set_split(feature_.step_splits, ++steps, values);
      });
      if (is_batch()) {
        set_split(feature_.record_splits, record + 1, feature_.is_list() ? steps : values);
      }
    }
  }

 private:
  struct Sizes {
    std::int64_t values = 0;
    std::int64_t steps = 0;
    std::int64_t most_values = 0;  // In one step.
    std::int64_t most_steps = 0;   // In one record.
  };

  std::int64_t records() const { return std::ssize(found_); }
  bool is_batch() const { return request_.batch.rank() == 1; }
  std::string_view key() const { return key_of(feature_, run_); }

  [[noreturn]] void refuse(std::int64_t record, std::string_view cause) const {
    fail("Name: ", name_of_record(request_, run_, record), ", Key: ", printable(key()),
         ", Index: ", record, ". ", cause);
  }

  // Returns the number of values, and writes them to `out` unless that is null.
  std::int64_t read(std::int64_t record, std::string_view feature, std::byte* out) const {
    const std::optional<FeatureValues> values = values_of_feature(feature);
    if (values && values->dtype != DType::kInvalid && values->dtype != feature_.dtype) {
      refuse(record, cat("Data types don't match. The feature holds ", values->dtype, ", not ",
                         feature_.dtype));
    }
    const std::optional<std::int64_t> count = values ? read_values(*values, out) : std::nullopt;
    if (!count) refuse(record, "Can't parse serialized Example.");
    return *count;
  }

  void read_exactly(std::int64_t record, std::string_view feature, std::int64_t expected,
                    std::byte* out) const {
    const std::int64_t count = read(record, feature, nullptr);
    if (count != expected) {
      refuse(record, cat("Number of values != expected. The feature has ", count,
                         ", and its shape is ", feature_.shape));
    }
    if (out != nullptr) read(record, feature, out);
  }

  // Returns the number of steps.
  std::int64_t for_each_step(std::int64_t record, FunctionRef<void(std::string_view)> visit) const {
    std::string_view rest = found_[record].value_or("");
    if (!feature_.is_list()) {
      visit(rest);
      return 1;
    }
    std::int64_t steps = 0;
    for (; !rest.empty(); ++steps) {
      const std::optional<std::string_view> step = take_step(rest);
      if (!step) refuse(record, "Can't parse the feature list.");
      visit(*step);
    }
    return steps;
  }

  Sizes measure() const {
    Sizes sizes;
    for (std::int64_t record = 0; record < records(); ++record) {
      const std::int64_t steps = for_each_step(record, [&](std::string_view step) {
        const std::int64_t count = read(record, step, nullptr);
        sizes.values += count;
        sizes.most_values = std::max(sizes.most_values, count);
      });
      sizes.steps += steps;
      sizes.most_steps = std::max(sizes.most_steps, steps);
    }
    return sizes;
  }

  std::byte* allocate_rows(std::int64_t rows) const {
    Shape leading = request_.batch;
    leading.push_back(rows);
    return run_.allocate_output(feature_.values, concat_shapes(leading, feature_.shape));
  }

  // Pads with the default, or else with zeros or empty strings. Returns the end.
  std::byte* pad(std::byte* out, std::int64_t count) const {
    static constexpr std::int64_t kZero = 0;
    static constexpr std::string_view kEmpty;
    const void* padding = &kZero;
    if (feature_.dtype == DType::kString) padding = &kEmpty;
    if (feature_.default_input >= 0) padding = run_.input(feature_.default_input);
    for (std::int64_t i = 0; i < count; ++i, out += size_) std::memcpy(out, padding, size_);
    return out;
  }

  void set_split(int output, std::int64_t index, std::int64_t split) const {
    if (feature_.splits_dtype == DType::kInt64) {
      run_.output<std::int64_t>(output)[index] = split;
    } else {
      run_.output<std::int32_t>(output)[index] = static_cast<std::int32_t>(split);
    }
  }

  const ParseRequest& request_;
  const FeatureRequest& feature_;
  std::span<const Found> found_;
  RunContext& run_;
  std::size_t size_;  // Of one value.
};

bool list_may_be_missing(const ParseRequest& request, const FeatureRequest& feature,
                         const RunContext& run) {
  if (request.optional_flags_input >= 0) {
    return run.input<bool>(request.optional_flags_input)[feature.key.element];
  }
  const std::string_view key = key_of(feature, run);
  if (request.optional_keys_input < 0) return std::ranges::count(request.optional_keys, key) > 0;
  const auto* keys = run.input<std::string_view>(request.optional_keys_input);
  return std::count(keys, keys + request.optional_key_count, key) > 0;
}

void parse_records(const ParseRequest& request, RunContext& run) {
  std::span<const Found> table = find_features(request, run);
  const auto records = static_cast<std::size_t>(request.batch.num_elements());
  for (const FeatureRequest& feature : request.features) {
    const FeatureWriter writer(request, feature, table.first(records), run);
    table = table.subspan(records);
    if (feature.layout == FeatureLayout::kSparse) {
      writer.write_sparse();
    } else if (feature.layout == FeatureLayout::kRagged) {
      writer.write_ragged();
    } else if (feature.layout == FeatureLayout::kPadded) {
      writer.write_padded();
    } else if (feature.is_list()) {
      writer.write_dense_list(list_may_be_missing(request, feature, run));
    } else {
      writer.write_dense();
    }
  }
}

}  // namespace

void add_parsed_outputs(InferContext& context, const ParseRequest& request) {
  std::vector<TensorInfo> outputs(request.output_count);
  for (const FeatureRequest& feature : request.features) {
    describe_outputs(feature, request.batch, outputs);
    if (feature.record_splits >= 0) {
      outputs[feature.record_splits].dtype = feature.splits_dtype;
      outputs[feature.record_splits].shape =
          shape_of_record_splits(request.batch, request.is_sequence);
    }
  }
  for (const TensorInfo& output : outputs) context.add_output(output);
}

Kernel prepare_parsing(PrepareContext& context, ParseRequest request) {
  const auto count_of = [&](int input) {
    return input < 0 ? 0 : context.shape(input).num_elements();
  };
  // An empty tensor stands for no names, and for no default.
  if (count_of(request.names_input) == 0) request.names_input = -1;
  for (FeatureRequest& feature : request.features) {
    if (count_of(feature.default_input) == 0) feature.default_input = -1;
  }
  request.optional_key_count = count_of(request.optional_keys_input);
  return [request = std::move(request)](RunContext& run) { parse_records(request, run); };
}

}  // namespace kiln::io
