// DecodeCSV: each string is one line of CSV, and each column becomes a tensor.
#include <absl/strings/numbers.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "kiln/ops/decoding.h"
#include "ops/common/builder.h"
#include "runtime/op/op.h"

namespace kiln {
namespace {

constexpr DTypeSet kCsvDTypes =
    DTypeSet::of({DType::kFloat32, DType::kFloat64, DType::kInt32, DType::kInt64, DType::kString});

struct CsvColumn {
  std::int64_t position = 0;  // Among the fields of a line.
  DType dtype = DType::kInvalid;
  bool has_default = false;
};

struct CsvFormat {
  char delimiter = ',';
  bool has_quotes = true;
  bool has_other_columns = false;
  std::string na_value{};
  std::vector<CsvColumn> columns{};
};

struct CsvField {
  std::string_view text{};
  bool has_doubled_quotes = false;
};

// Splits one line into fields.
class CsvLine {
 public:
  CsvLine(std::string_view line, const CsvFormat& format)
      : rest_(line), format_(format), ends_with_empty_field_(line.ends_with(format.delimiter)) {}

  std::optional<CsvField> next() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of("\r\n"), rest_.size()));
    if (!rest_.empty()) return format_.has_quotes && rest_[0] == '"' ? take_quoted() : take_plain();
    if (std::exchange(ends_with_empty_field_, false)) return CsvField();
    return std::nullopt;
  }

 private:
  // Removes `count` characters, and the delimiter after them.
  void consume(std::size_t count) { rest_.remove_prefix(std::min(count + 1, rest_.size())); }

  CsvField take_plain() {
    const std::string_view text = rest_.substr(0, rest_.find(format_.delimiter));
    require(text.find_first_of(format_.has_quotes ? "\r\n\"" : "\r\n") == std::string_view::npos,
            "Unquoted fields cannot have quotes/CRLFs inside");
    consume(text.size());
    return {.text = text};
  }

  CsvField take_quoted() {
    CsvField field;
    for (std::size_t from = 1;;) {
      const std::size_t quote = rest_.find('"', from);
      require(quote != std::string_view::npos,
              "Quoted field has to end with quote followed by delim or end");
      if (quote + 1 == rest_.size() || rest_[quote + 1] == format_.delimiter) {
        field.text = rest_.substr(1, quote - 1);
        consume(quote + 1);
        return field;
      }
      require(rest_[quote + 1] == '"', "Quote inside a string has to be escaped by another quote");
      field.has_doubled_quotes = true;
      from = quote + 2;
    }
  }

  std::string_view rest_;
  const CsvFormat& format_;
  bool ends_with_empty_field_;
};

std::string_view unescaped(const CsvField& field, RunContext& run) {
  if (!field.has_doubled_quotes) return field.text;
  const std::span<char> text = run.keep_bytes(field.text.size());
  std::size_t length = 0;
  for (std::size_t i = 0; i < field.text.size(); i += field.text[i] == '"' ? 2 : 1) {
    text[length++] = field.text[i];
  }
  return {text.data(), length};
}

bool convert_field(std::string_view text, DType dtype, void* out) {
  const absl::string_view number(text.data(), text.size());
  if (dtype == DType::kFloat32) return absl::SimpleAtof(number, static_cast<float*>(out));
  if (dtype == DType::kFloat64) return absl::SimpleAtod(number, static_cast<double*>(out));
  if (dtype == DType::kInt32) return absl::SimpleAtoi(number, static_cast<std::int32_t*>(out));
  if (dtype == DType::kInt64) return absl::SimpleAtoi(number, static_cast<std::int64_t*>(out));
  *static_cast<std::string_view*>(out) = text;
  return true;
}

void decode_line(const CsvFormat& format, std::int64_t record, RunContext& run) {
  CsvLine line(run.input<std::string_view>(0)[record], format);
  const auto expected = static_cast<int>(format.columns.size());
  int found = 0;
  for (std::int64_t position = 0; found < expected || !format.has_other_columns; ++position) {
    const std::optional<CsvField> field = line.next();
    if (!field) break;
    if (found < expected && position != format.columns[found].position) continue;
    const int index = found++;
    if (index >= expected) continue;

    const CsvColumn& column = format.columns[index];
    const std::size_t size = size_of(column.dtype);
    std::byte* out = run.output(index) + (record * size);
    const std::string_view text = unescaped(*field, run);
    if (text.empty() || text == format.na_value) {
      require(column.has_default, "Field ", index, " is required but missing in record ", record,
              "!");
      std::memcpy(out, run.input(1 + index), size);
    } else if (!convert_field(text, column.dtype, out)) {
      fail("Field ", index, " in record ", record, " is not a valid ", column.dtype, ": ",
           printable(text.substr(0, 100)));
    }
  }
  require(found == expected, "Expect ", expected, " fields but have ", found, " in record ",
          record);
}

CsvFormat csv_format(const OpContext& context) {
  const Attrs& attrs = context.attrs();
  const std::string& delimiter = attrs.get_string("field_delim");
  require(delimiter.size() == 1, "field_delim should be only 1 char, not '", printable(delimiter),
          "'");
  const int count = context.input_count() - 1;
  require(count > 0, "record_defaults must have an item for at least one column");
  const std::vector<std::int64_t>& selected = attrs.get_ints("select_cols");
  if (!selected.empty()) {
    require(std::ssize(selected) == count, "select_cols should match output size. It has ",
            selected.size(), " columns, and record_defaults has ", count);
    require(selected[0] >= 0 &&
                std::ranges::adjacent_find(selected, std::greater_equal()) == selected.end(),
            "select_cols should be strictly increasing indices from 0 up, not ", selected);
  }
  CsvFormat format{.delimiter = delimiter[0],
                   .has_quotes = attrs.get_bool("use_quote_delim"),
                   .has_other_columns = !selected.empty(),
                   .na_value = attrs.get_string("na_value")};
  for (int i = 0; i < count; ++i) {
    const Shape& shape = context.shape(1 + i);
    require(shape.rank() <= 1 && shape.num_elements() <= 1,
            "There should only be 1 default per field but field ", i, " has the shape ", shape);
    require_dtype(context.dtype(1 + i), kCsvDTypes);
    format.columns.push_back({.position = selected.empty() ? i : selected[i],
                              .dtype = context.dtype(1 + i),
                              .has_default = shape.num_elements() == 1});
  }
  return format;
}

void infer_decode_csv(InferContext& context) {
  const CsvFormat format = csv_format(context);
  for (const CsvColumn& column : format.columns) context.add_output(column.dtype, context.shape(0));
}

Kernel prepare_decode_csv(PrepareContext& context) {
  return
      [format = csv_format(context), records = context.shape(0).num_elements()](RunContext& run) {
        for (std::int64_t record = 0; record < records; ++record) decode_line(format, record, run);
      };
}

Attrs csv_attrs(const ops::DecodeCsvOptions& options) {
  return {{"field_delim", std::string(1, options.field_delim)},
          {"use_quote_delim", options.use_quote_delim},
          {"na_value", options.na_value},
          {"select_cols", options.select_cols}};
}

}  // namespace

void register_decode_csv_op(OpRegistry& registry) {
  registry.add({.name = "DecodeCSV",
                .inputs = {input(DType::kString), mixed_list("OUT_TYPE", kCsvDTypes)},
                .attrs = {"field_delim", "use_quote_delim", "na_value", "select_cols"},
                .defaults = csv_attrs({}),
                .infer = infer_decode_csv,
                .prepare = prepare_decode_csv,
                .gradient = kNoGradient});
}

namespace ops {

std::vector<Output> decode_csv(const Operand& records, const OperandList& record_defaults,
                               const DecodeCsvOptions& options, Location where) {
  OperandList inputs = {records};
  for (const Operand& value : record_defaults) inputs.push_back(value);
  return add_op("DecodeCSV", inputs, csv_attrs(options), options.name, where).outputs();
}

}  // namespace ops
}  // namespace kiln
