#include "ops/common/rows.h"

#include <vector>

#include "ops/common/attr_choice.h"
#include "ops/common/index_view.h"
#include "runtime/tensor/dispatch.h"
#include "runtime/tensor/shape_math.h"

namespace kiln {
namespace {

constexpr std::string_view kBadIndicesPolicy = "bad_indices_policy";

}  // namespace

bool ignores_bad_indices(const Attrs& attrs) {
  return attrs.has(kBadIndicesPolicy) &&
         choice_attr(attrs, kBadIndicesPolicy, {"", "DEFAULT", "ERROR", "IGNORE"}) == "IGNORE";
}

Attrs bad_indices_attrs(const Attrs& attrs) {
  return ignores_bad_indices(attrs) ? Attrs{{kBadIndicesPolicy, "IGNORE"}} : Attrs();
}

RowFinder::RowFinder(PrepareContext& context, int input, const Shape& positions, const Shape& dims)
    : input_(input),
      dtype_(context.dtype(input)),
      positions_(positions),
      dims_(dims),
      count_(positions.num_elements()),
      rows_(context.reserve_scratch(byte_size(DType::kInt64, positions))),
      ignores_bad_indices_(ignores_bad_indices(context.attrs())) {}

template <class Index>
void RowFinder::find(const Index* indices, std::int64_t* rows) const {
  const Index* next = indices;
  for (std::int64_t position = 0; position < count_; ++position) {
    // Unsigned, so that the overflow which an index out of range may cause is harmless.
    std::uint64_t row = 0;
    bool in_range = true;
    for (const std::int64_t size : dims_) {
      const std::int64_t index = *next++;
      in_range &= index >= 0 && index < size;
      row = (row * size) + index;
    }
    if (!in_range && !ignores_bad_indices_) refuse(indices, position);
    rows[position] = in_range ? static_cast<std::int64_t>(row) : kNoRow;
  }
}

const std::int64_t* RowFinder::operator()(const RunContext& run) const {
  auto* rows = run.scratch<std::int64_t>(rows_);
  dispatch<kIndices>(dtype_, [&]<class Index>() { find(run.input<Index>(input_), rows); });
  return rows;
}

void RowFinder::refuse(const void* indices, std::int64_t position) const {
  std::vector<std::int64_t> index(dims_.rank());
  for (int i = 0; i < dims_.rank(); ++i) {
    index[i] = IndexView(dtype_, indices)[(position * dims_.rank()) + i];
  }
  std::vector<std::int64_t> where(positions_.rank());
  for (int axis = positions_.rank() - 1; axis >= 0; --axis) {
    where[axis] = position % positions_[axis];
    position /= positions_[axis];
  }
  const std::string name = where.empty() ? "indices" : cat("indices", where);
  if (index.size() == 1) fail(name, " = ", index[0], " is not in [0, ", dims_[0], ")");
  fail(name, " = ", index, " does not index into the dimensions ", dims_);
}

NdIndexing::NdIndexing(const Shape& tensor, const Shape& indices)
    : positions(Shape::unknown()), indexed(Shape::unknown()), row(Shape::unknown()) {
  require_min_rank(indices, 1, "the indices");
  if (!indices.has_rank()) return;
  positions = sub_shape(indices, 0, indices.rank() - 1);
  const std::int64_t depth = indices[-1];
  if (depth == kAny || !tensor.has_rank()) return;
  require(depth <= tensor.rank(), "the indices, of shape ", indices, ", name ", depth,
          " dimensions, but the tensor has shape ", tensor);
  indexed = sub_shape(tensor, 0, static_cast<int>(depth));
  row = sub_shape(tensor, static_cast<int>(depth), tensor.rank());
}

}  // namespace kiln
