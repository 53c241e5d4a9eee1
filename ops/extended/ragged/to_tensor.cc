// RaggedTensorToTensor: pads or cuts a ragged tensor's rows to a dense shape.
//
// An item is one slice of the values along their first dimension, and a slot is the place for one
// item in the result. Each ragged dimension is given by row splits, or by the row of each item.
#include <algorithm>
#include <cstring>
#include <string>

#include "kiln/operators.h"
#include "kiln/ops/array.h"
#include "kiln/ops/math.h"
#include "kiln/ops/ragged.h"
#include "kiln/ops/reductions.h"
#include "ops/array/dims.h"
#include "ops/array/operands.h"
#include "ops/autodiff/gradient_context.h"
#include "ops/common/attr_choice.h"
#include "ops/common/unbroadcast.h"
#include "ops/extended/common/sparse_builder.h"
#include "ops/extended/common/sparse_input.h"

namespace kiln {
namespace {

constexpr int kFirstPartition = 3;    // The input after the shape, the values and the default.
constexpr std::int64_t kNoSlot = -1;  // For a row or an item that is cut off.

// How the inputs from kFirstPartition on describe the ragged dimensions.
class PartitionTypes {
 public:
  explicit PartitionTypes(const Attrs& attrs) : types_(attrs.get_strings("row_partition_types")) {}

  void check(int partitions) const {
    require(std::ssize(types_) == partitions, "there are ", partitions, " row partitions, but ",
            types_.size(), " row_partition_types");
    for (int level = 0; level < ragged_rank(); ++level) {
      require_implemented(is_splits(level) || type(level) == "VALUE_ROWIDS",
                          "row_partition_types has '", type(level), "', which Kiln cannot handle");
    }
    require(ragged_rank() > 0, "there must be at least one ragged dimension");
    require(has_row_count() || is_splits(0), "Cannot handle VALUE_ROWIDS in first dimension.");
  }

  // Whether the first of those inputs is only the number of rows.
  bool has_row_count() const { return types_[0] == "FIRST_DIM_SIZE"; }
  int ragged_rank() const { return static_cast<int>(types_.size()) - skipped(); }
  bool is_splits(int level) const { return type(level) == "ROW_SPLITS"; }
  int input_of(int level) const { return kFirstPartition + skipped() + level; }

 private:
  int skipped() const { return has_row_count() ? 1 : 0; }
  const std::string& type(int level) const { return types_[skipped() + level]; }

  const std::vector<std::string>& types_;
};

// `wanted` has kAny where the rows decide a size.
Shape padded_shape(const Shape& wanted, const Shape& values, int ragged_rank) {
  if (!values.has_rank()) return wanted;
  return merge_shapes(concat_shapes(shape_of_rank(1 + ragged_rank), trailing_dims(values, 1)),
                      wanted, "the shapes of the ragged tensor and of the result");
}

// The scalar -1 leaves all the sizes open.
Shape shape_with_open_sizes(const Shape& of_input, IntSpan sizes) {
  if (of_input.rank() == 1) return Shape(sizes);
  require(sizes[0] == -1, "the only scalar that can stand for a shape is -1, not ", sizes[0]);
  return Shape::unknown();
}

void check_padding_shape(const Shape& padding, const Shape& values) {
  if (!padding.has_rank() || !values.has_rank()) return;
  bool fits = padding.rank() < values.rank();
  for (int axis = -1; fits && axis >= -padding.rank(); --axis) {
    fits = padding[axis] == values[axis] || padding[axis] == 1 || padding[axis] == kAny ||
           values[axis] == kAny;
  }
  require(fits, "default_value's shape ", padding,
          " cannot be broadcast to an item of values of shape ", values);
}

void infer_to_tensor(InferContext& context) {
  const PartitionTypes types(context.attrs());
  types.check(context.input_count() - kFirstPartition);
  if (types.has_row_count()) with_rank(context.shape(kFirstPartition), 0, "the number of rows");
  for (int level = 0; level < types.ragged_rank(); ++level) {
    with_rank(context.shape(types.input_of(level)), 1, "a row partition");
  }
  require_min_rank(context.shape(1), 1, "the values");
  check_padding_shape(context.shape(2), context.shape(1));
  require(context.shape(0).rank() <= 1, "the shape must be a vector, but has shape ",
          context.shape(0));
  const auto sizes = context.ints(0);
  const Shape wanted = sizes ? shape_with_open_sizes(context.shape(0), *sizes) : Shape::unknown();
  context.add_output(context.dtype(1), padded_shape(wanted, context.shape(1), types.ragged_rank()));
}

// One ragged dimension, checked against the number of rows that the one before it has made.
struct Partition {
  Partition() = default;
  Partition(const KernelArgs& args, const PartitionTypes& types, int level, std::int64_t rows);

  // Calls `visit(item, row, column)` for each item.
  template <class Visit>
  void for_each_item(const Visit& visit) const {
    std::int64_t row = 0;
    std::int64_t first = 0;
    for (std::int64_t item = 0; item < item_count; ++item) {
      if (is_splits) {
        while (numbers[row + 1] <= item) ++row;
        first = numbers[row];
      } else if (numbers[item] != row) {
        row = numbers[item];
        first = item;
      }
      visit(item, row, item - first);
    }
  }

  bool is_splits = false;
  IntSpan numbers;
  std::int64_t item_count = 0;
  std::int64_t longest = 0;
};

Partition::Partition(const KernelArgs& args, const PartitionTypes& types, int level,
                     std::int64_t rows)
    : is_splits(types.is_splits(level)) {
  if (is_splits) {
    numbers = checked_row_splits(args, types.input_of(level), kAny);
    require(std::ssize(numbers) - 1 <= rows, "row splits describe ", numbers.size() - 1,
            " rows, but there are only ", rows);
    item_count = numbers.back();
    longest = longest_row(numbers);
    return;
  }
  numbers = args.ints(types.input_of(level));
  require(std::ranges::is_sorted(numbers), "value_rowids must be sorted");
  require(numbers.empty() || (numbers.front() >= 0 && numbers.back() < rows),
          "value_rowids must be in [0, ", rows, ")");
  item_count = std::ssize(numbers);
  for_each_item([&](std::int64_t, std::int64_t, std::int64_t column) {
    longest = std::max(longest, column + 1);
  });
}

// Fills the result with the default value, broadcast to the shape of an item.
void write_padding(const KernelArgs& args, std::byte* result, std::int64_t elements) {
  const std::size_t size = size_of(args.dtype(2));
  if (args.size(2) == 1) return fill_with_copies(result, elements, args.input(2), size);
  const Shape& padding = args.shape(2);
  const Shape item = trailing_dims(args.shape(1), 1);
  const std::int64_t width = item.num_elements();
  for (std::int64_t i = 0; i < width; ++i) {
    std::int64_t source = 0;
    std::int64_t stride = 1;
    std::int64_t rest = i;
    for (int axis = -1; axis >= -padding.rank(); --axis) {
      source += (rest % padding[axis]) * stride;
      stride *= padding[axis];
      rest /= item[axis];
    }
    std::memcpy(result + (i * size), args.input(2) + (source * size), size);
  }
  fill_with_copies(result + (width * size), (elements / width) - 1, result, width * size);
}

void run_to_tensor(const KernelArgs& args) {
  const PartitionTypes types(args.attrs());
  const int levels = types.ragged_rank();
  Shape shape =
      padded_shape(shape_with_open_sizes(args.shape(0), args.ints(0)), args.shape(1), levels);
  std::int64_t items = types.has_row_count()
                           ? args.ints(kFirstPartition)[0]
                           : std::max<std::int64_t>(args.size(kFirstPartition) - 1, 0);
  require(items >= 0, "the number of rows must not be negative, but is ", items);
  if (shape[0] == kAny) shape.set(0, items);
  Partition partitions[kMaxRank];
  for (int level = 0; level < levels; ++level) {
    partitions[level] = Partition(args, types, level, items);
    items = partitions[level].item_count;
    if (shape[level + 1] == kAny) shape.set(level + 1, partitions[level].longest);
  }
  require(items <= args.shape(1)[0], "the rows hold ", items, " values, but there are only ",
          args.shape(1)[0]);

  std::byte* result = args.output(0, shape);
  if (shape.num_elements() == 0) return;
  write_padding(args, result, shape.num_elements());

  // A level's slots count through the result's dimensions up to its own.
  IntSpan row_slots;
  for (int level = 0; level < levels; ++level) {
    const std::span<std::int64_t> slots = args.temporary(partitions[level].item_count);
    const std::int64_t columns = shape[level + 1];
    partitions[level].for_each_item([&](std::int64_t item, std::int64_t row, std::int64_t column) {
      const std::int64_t row_slot = level > 0 ? row_slots[row] : (row < shape[0] ? row : kNoSlot);
      slots[item] =
          row_slot != kNoSlot && column < columns ? (row_slot * columns) + column : kNoSlot;
    });
    row_slots = slots;
  }
  const std::size_t bytes = byte_size(args.dtype(1), trailing_dims(args.shape(1), 1));
  for (std::int64_t item = 0; item < items; ++item) {
    if (row_slots[item] == kNoSlot) continue;
    std::memcpy(result + (row_slots[item] * bytes), args.input(1) + (item * bytes), bytes);
  }
}

// Padding the items' numbers in place of their values shows which slot each went to.
void differentiate_to_tensor(GradientContext& context) {
  const int levels = PartitionTypes(context.attrs()).ragged_rank();
  const Output items = ops::shape(context.input(1))[0];
  OperandList inputs = {ops::shape(context.grad())[Slice(kOpen, 1 + levels)], ops::range(items),
                        -1};
  for (int i = kFirstPartition; i < context.input_count(); ++i) inputs.push_back(context.input(i));
  const Output item_in_slot =
      add_tensor("RaggedTensorToTensor", inputs,
                 {{"row_partition_types", context.attrs().get_strings("row_partition_types")}});
  if (context.needs(1))
    context.set(1, ops::unsorted_segment_sum(context.grad(), item_in_slot, items));
  if (context.needs(2)) {
    const Output padding =
        ops::unsorted_segment_sum(context.grad(), ops::where(item_in_slot < 0, 0, -1), 1);
    context.set(2, unbroadcast(padding, context.input(2)));
  }
}

}  // namespace

void register_ragged_to_tensor_op(OpRegistry& registry) {
  registry.add(
      {.name = "RaggedTensorToTensor",
       .inputs = {input("Tshape", kIndices), input("T", kByteCopyable), input("T", kByteCopyable),
                  input_list("Tindex", "num_row_partition_tensors", kIndices)},
       .attrs = {"row_partition_types"},
       .infer = infer_to_tensor,
       .prepare = prepare_with_args<run_to_tensor>,
       .gradient = differentiate_to_tensor});
}

namespace ops {

Output ragged_to_tensor(const RaggedTensor& rt_input, const RaggedToTensorOptions& options,
                        Location where) {
  OperandList inputs = {options.shape.has_value() ? options.shape : Operand(-1),
                        rt_input.flat_values,
                        given_or_zero(options.default_value, rt_input.flat_values)};
  for (const Output& splits : rt_input.nested_row_splits) inputs.push_back(splits);
  const std::vector<std::string> types(rt_input.nested_row_splits.size(), "ROW_SPLITS");
  return add_tensor("RaggedTensorToTensor", inputs, {{"row_partition_types", types}}, options.name,
                    where);
}

}  // namespace ops
}  // namespace kiln
