#include "ops/math/add_parts.h"

#include <vector>

#include "ops/common/index_view.h"
#include "ops/common/part_sum.h"
#include "ops/math/elementwise.h"
#include "runtime/graph/node.h"
#include "runtime/plan/rewriter.h"

namespace kiln {
namespace {

// A few parts cost only a few passes over the tensor, and an AddN leaves the scheduler more
// freedom.
constexpr std::size_t kMostPartsLeftDense = 8;

// The instruction that spreads a part over zeros to make this term; else null.
const Instr* spreader_of(const Value* term) {
  if (term->uses != 1) return nullptr;
  if (const Instr* slice = term->made_by("StridedSliceGrad")) return slice;
  if (const Instr* rows = term->made_by("ScatterNd")) return rows;
  if (const Instr* reshape = term->made_by("Reshape")) term = reshape->inputs[0];
  return term->uses == 1 ? term->made_by("UnsortedSegmentSum") : nullptr;
}

Value* add_part(Rewriter& rewriter, Value* sum, const Instr& spreader, std::string_view form) {
  const std::vector<Value*>& in = spreader.inputs;
  if (spreader.is("StridedSliceGrad")) {
    return rewriter.add(cat("_AddToSlice", form), {sum, in[1], in[2], in[3], in[4]},
                        *spreader.attrs);
  }
  if (spreader.is("ScatterNd")) {
    return rewriter.add(cat("_AddToRows", form), {sum, in[0], in[1]}, *spreader.attrs);
  }
  return rewriter.add(cat("_AddToSegments", form), {sum, in[1], in[0]});
}

// Whether the value may be a backward loop's running sum; see ops/autodiff/backprop.h.
bool may_be_running_sum(const Instr& sum, const Value& value) {
  if (sum.origin == nullptr || sum.origin->region == nullptr) return false;
  return value.producer != nullptr ? value.producer->op->traits.has_regions
                                   : value.constant() == nullptr;
}

// The inputs are the sum, in any shape, then the ids and the data of an UnsortedSegmentSum.
Kernel prepare_add_to_segments(PrepareContext& context) {
  const DType dtype = context.dtype(0);
  const std::int64_t rows = context.shape(1).num_elements();
  const std::int64_t width = rows > 0 ? context.shape(2).num_elements() / rows : 0;
  const std::int64_t segments = width > 0 ? context.shape(0).num_elements() / width : 0;
  return prepare_part_sum(
      context,
      [=, id_type = context.dtype(1), row_bytes = width * size_of(dtype),
       add = make_operation(addition(), dtype, dtype, {}).loop](RunContext& run, std::byte* sum) {
        const IndexView ids(id_type, run.input(1));
        for (std::int64_t row = 0; row < rows && width > 0; ++row) {
          const std::int64_t id = ids[row];
          if (id >= segments) {
            fail("segment_ids[", row, "] = ", id, " is out of range [0, ", segments, ")");
          }
          if (id < 0) continue;
          std::byte* total = sum + (id * row_bytes);
          add(total, total, run.input(2) + (row * row_bytes), nullptr, width, 0);
        }
      });
}

}  // namespace

void add_parts_in_place(Rewriter& rewriter, Instr& sum) {
  if (!kPartSumDTypes.contains(sum.outputs[0]->dtype())) return;
  std::vector<Value*> parts;
  std::vector<Value*> others;
  for (Value* term : sum.inputs) (spreader_of(term) != nullptr ? parts : others).push_back(term);
  const bool has_running_sum = others.size() == 1 && may_be_running_sum(sum, *others[0]);
  if (parts.size() <= (has_running_sum ? 0 : kMostPartsLeftDense)) return;

  Value* total = has_running_sum ? others[0] : parts[0];
  for (const Value* part : std::span(parts).subspan(has_running_sum ? 0 : 1)) {
    total = add_part(rewriter, total, *spreader_of(part), has_running_sum ? kOfGivenSum : "");
  }
  if (!has_running_sum && !others.empty()) {
    others.push_back(total);
    total = rewriter.add("AddN", others);
  }
  rewriter.replace(sum.outputs[0], total);
}

void register_add_parts_ops(OpRegistry& registry) {
  add_part_sum_op(registry, {.name = "_AddToSegments",
                             .inputs = {input("T", kPartSumDTypes), input("Tindices", kIndices),
                                        input("T", kPartSumDTypes)},
                             .prepare = prepare_add_to_segments});
}

}  // namespace kiln
