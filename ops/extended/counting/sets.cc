// Set operations on dense and sparse tensors, and SetSize. A set is the values along the last axis,
// so a tensor of shape [2, 3, n] holds six. The result's sets are sorted.
#include <algorithm>
#include <any>
#include <cctype>
#include <string>

#include "kiln/ops/counting.h"
#include "ops/common/attr_choice.h"
#include "ops/extended/common/sparse_builder.h"
#include "ops/extended/common/sparse_input.h"
#include "ops/extended/counting/comparer.h"

namespace kiln {
namespace {

constexpr DTypeSet kSetDTypes = kIntegers | kStrings;

// Which of the two operands hold a value. A set operation is a choice among these.
enum Holders : std::uint8_t { kOnlyA = 1, kOnlyB = 2, kBoth = kOnlyA | kOnlyB };

struct SetOperation {
  static SetOperation of(const Attrs& attrs) {
    const std::string& name = attrs.get_string("set_operation");
    const auto is = [&](std::string_view choice) {
      return std::ranges::equal(name, choice, {}, [](unsigned char c) { return std::tolower(c); });
    };
    if (is("union")) return {true, true, true};
    if (is("a-b")) return {.keeps_only_a = true};
    if (is("b-a")) return {.keeps_only_b = true};
    require_implemented(is("intersection"),
                        "set_operation must be 'a-b', 'b-a', 'intersection' or 'union', but is '",
                        printable(name), "'");
    return {.keeps_both = true};
  }
  bool keeps(int holders) const {
    if (holders == kBoth) return keeps_both;
    return holders == kOnlyA ? keeps_only_a : keeps_only_b;
  }

  bool keeps_only_a = false;
  bool keeps_only_b = false;
  bool keeps_both = false;
};

// An operand: one dense input, or the three of a sparse tensor.
struct SetOperand {
  int values() const { return is_sparse ? first + 1 : first; }

  int first = 0;
  bool is_sparse = false;
};
struct SetOperands {
  SetOperand a{};
  SetOperand b{};
};

std::int64_t set_operand_rank(const OpContext& context, SetOperand operand) {
  const std::int64_t rank = operand.is_sparse ? sparse_sizes(context, operand.first).rank
                                              : context.shape(operand.first).rank();
  require(rank < 0 || rank >= 2, "a tensor of sets must have at least rank 2, but has rank ", rank);
  return rank < 0 ? kAny : rank;
}

void infer_set_operation(InferContext& context) {
  SetOperation::of(context.attrs());
  const auto operands = std::any_cast<SetOperands>(context.op().data);
  const std::int64_t rank =
      merge_dims(set_operand_rank(context, operands.a), set_operand_rank(context, operands.b),
                 "the operands' ranks");
  add_sparse_outputs(context, context.dtype(operands.a.values()), {kAny, rank});
}

struct SetMember {
  std::int64_t set;  // Counted in row-major order.
  const std::byte* value;
  int holders;
};

// The operand's shape without the last dimension.
Shape shape_of_sets(const KernelArgs& args, SetOperand operand) {
  const IntSpan sizes =
      operand.is_sparse ? args.ints(operand.first + 2) : args.shape(operand.first).dims();
  return checked_dense_shape(sizes.first(sizes.size() - 1));
}

void list_members(const KernelArgs& args, SetOperand operand, const Shape& sets, Holders holder,
                  std::span<SetMember> members) {
  const std::size_t size = size_of(args.dtype(operand.values()));
  Coordinates indices;
  if (operand.is_sparse) {
    const SparseInput sparse(args, operand.first);
    indices = sparse.indices;
    indices.check_bounds(sparse.dense_shape);
    if (args.attrs().get_bool("validate_indices")) indices.check_order();
  }
  for (std::int64_t i = 0; i < std::ssize(members); ++i) {
    const std::int64_t set = operand.is_sparse ? dense_position(indices[i], sets.dims())
                                               : i / args.shape(operand.first)[-1];
    members[i] = {set, args.input(operand.values()) + (i * size), holder};
  }
}

// Sorts by set and value, and makes one member of those that are equal in both.
std::span<SetMember> distinct_members(std::span<SetMember> members, DType dtype) {
  const ElementComparer comparer = ElementComparer::of(dtype);
  std::sort(members.begin(), members.end(), [&](const SetMember& x, const SetMember& y) {
    return x.set != y.set ? x.set < y.set : comparer.less(x.value, y.value);
  });
  std::size_t count = 0;
  for (const SetMember& member : members) {
    if (count > 0 && members[count - 1].set == member.set &&
        comparer.equal(members[count - 1].value, member.value)) {
      members[count - 1].holders |= member.holders;
    } else {
      members[count++] = member;
    }
  }
  return members.first(count);
}

void write_sets(const KernelArgs& args, const Shape& sets, std::span<const SetMember> members) {
  const int last_axis = sets.rank();
  SparseWriter writer(args, 0, 1, {std::ssize(members), last_axis + 1});
  const std::span<std::int64_t> index = args.temporary(last_axis + 1);
  std::int64_t longest = 0;
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (i > 0 && members[i].set == members[i - 1].set) {
      ++index[last_axis];
    } else {
      index[last_axis] = 0;
      std::int64_t rest = members[i].set;
      for (int axis = last_axis - 1; axis >= 0; --axis) {
        index[axis] = rest % sets[axis];
        rest /= sets[axis];
      }
    }
    longest = std::max(longest, index[last_axis] + 1);
    writer.append(index, members[i].value);
  }
  *std::ranges::copy(sets, args.output<std::int64_t>(2, {last_axis + 1})).out = longest;
}

void run_set_operation(const KernelArgs& args) {
  const auto operands = std::any_cast<SetOperands>(args.op().data);
  const Shape sets = merge_shapes(shape_of_sets(args, operands.a), shape_of_sets(args, operands.b),
                                  "the operands' shapes, but for the last dimension,");
  const std::int64_t in_a = args.size(operands.a.values());
  std::span<SetMember> members = args.temporary<SetMember>(in_a + args.size(operands.b.values()));
  list_members(args, operands.a, sets, kOnlyA, members.first(in_a));
  list_members(args, operands.b, sets, kOnlyB, members.subspan(in_a));
  members = distinct_members(members, args.output_dtype(1));
  const SetOperation operation = SetOperation::of(args.attrs());
  const auto end = std::remove_if(members.begin(), members.end(), [&](const SetMember& member) {
    return !operation.keeps(member.holders);
  });
  write_sets(args, sets, members.first(end - members.begin()));
}

constexpr SetOperand kSizedSets = {.first = 0, .is_sparse = true};

void infer_set_size(InferContext& context) {
  set_operand_rank(context, kSizedSets);
  const Shape shape = context.shape_from(2);
  context.add_output(DType::kInt32, sub_shape(shape, 0, shape.rank() - 1));
}

void run_set_size(const KernelArgs& args) {
  const Shape sets = shape_of_sets(args, kSizedSets);
  const std::span<SetMember> members = args.temporary<SetMember>(args.size(1));
  list_members(args, kSizedSets, sets, kOnlyA, members);
  auto* sizes = args.zeroed_output<std::int32_t>(0, sets);
  for (const SetMember& member : distinct_members(members, args.dtype(1))) ++sizes[member.set];
}

ops::SparseTensor add_set_operation(const char* operation, const ops::SparseTensor& a,
                                    const ops::SparseTensor& b, const ops::SetOptions& options,
                                    Location where) {
  const Attrs attrs = {{"set_operation", operation},
                       {"validate_indices", options.validate_indices}};
  return sparse_result(
      add_op("SparseToSparseSetOperation", sparse_pair(a, b), attrs, options.name, where));
}

}  // namespace

void register_set_ops(OpRegistry& registry) {
  constexpr Param kMembers = input("T", kSetDTypes);
  const auto add = [&](const char* name, const std::vector<Param>& inputs, SetOperands operands) {
    registry.add({.name = name,
                  .inputs = inputs,
                  .attrs = {"set_operation", "validate_indices"},
                  .defaults = {{"validate_indices", true}},
                  .infer = infer_set_operation,
                  .prepare = prepare_with_args<run_set_operation>,
                  .gradient = kNoGradient,
                  .data = operands});
  };
  add("DenseToDenseSetOperation", {kMembers, kMembers}, {{0, false}, {1, false}});
  add("DenseToSparseSetOperation", {kMembers, kInt64Input, kMembers, kInt64Input},
      {{0, false}, {1, true}});
  add("SparseToSparseSetOperation",
      {kInt64Input, kMembers, kInt64Input, kInt64Input, kMembers, kInt64Input},
      {{0, true}, {3, true}});
  registry.add({.name = "SetSize",
                .inputs = {kInt64Input, kMembers, kInt64Input},
                .attrs = {"validate_indices"},
                .defaults = {{"validate_indices", true}},
                .infer = infer_set_size,
                .prepare = prepare_with_args<run_set_size>,
                .gradient = kNoGradient});
}

namespace ops {

SparseTensor set_union(const SparseTensor& a, const SparseTensor& b, const SetOptions& options,
                       Location where) {
  return add_set_operation("union", a, b, options, where);
}

SparseTensor set_intersection(const SparseTensor& a, const SparseTensor& b,
                              const SetOptions& options, Location where) {
  return add_set_operation("intersection", a, b, options, where);
}

SparseTensor set_difference(const SparseTensor& a, const SparseTensor& b, const SetOptions& options,
                            Location where) {
  return add_set_operation("a-b", a, b, options, where);
}

Output set_size(const SparseTensor& a, const SetOptions& options, Location where) {
  return add_tensor("SetSize", sparse_operands(a), {{"validate_indices", options.validate_indices}},
                    options.name, where);
}

}  // namespace ops
}  // namespace kiln
