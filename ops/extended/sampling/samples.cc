#include "ops/extended/sampling/samples.h"

#include <limits>
#include <type_traits>

namespace kiln {

double DoubleDraws::next() {
  if (left_ == 0) {
    std::uint32_t words[kPhiloxWords];
    blocks_.generate(next_block_++, 1, words);
    group_ = make_group_(words);
    left_ = kGroupSize<double>;
  }
  return group_[--left_];
}

double BatchParameter::at(const RunContext& run, std::int64_t index) const {
  std::int64_t offset = 0;
  std::int64_t stride = 1;
  for (int axis = -1; axis >= -shape_.rank(); --axis) {
    if (shape_[axis] != 1) offset += index % batch_[axis] * stride;
    stride *= shape_[axis];
    index /= batch_[axis];
  }
  return dispatch < kFloats | kIndices > (dtype_, [&]<class T>() {
                                return static_cast<double>(run.input<T>(input_)[offset]);
                              });
}

Shape batch_shape(const OpContext& context) {
  const int first = layout_of(context.op()).parameters;
  Shape batch = context.shape(first);
  for (int i = first + 1; i < context.input_count(); ++i) {
    batch = broadcast_shapes(batch, context.shape(i));
  }
  return batch;
}

Shape samples_shape(const OpContext& context) {
  const Shape requested = requested_shape(context);
  const Shape batch = batch_shape(context);
  if (layout_of(context.op()).seeding == Seeding::kNode) return concat_shapes(requested, batch);
  if (!requested.has_rank() || !batch.has_rank()) return requested;
  const int first = requested.rank() - batch.rank();
  require(first >= 0 && sub_shape(requested, first, requested.rank()).is_compatible_with(batch),
          "Shape passed in must end with broadcasted shape. ", requested, " does not end with ",
          batch);
  return requested;
}

void store_sample(DType dtype, std::byte* result, std::int64_t index, double value) {
  dispatch<kCountDTypes>(dtype, [&]<class T>() {
    if constexpr (std::is_integral_v<T>) {
      const double bound = -static_cast<double>(std::numeric_limits<T>::min());
      require(std::abs(value) < bound, dtype, " cannot hold the sample ", value);
    }
    using Via = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
    reinterpret_cast<T*>(result)[index] = static_cast<T>(static_cast<Via>(value));
  });
}

SampleGrid::SampleGrid(const SizedContext& context)
    : dtype_(context.output_dtype(0)),
      size_(context.output_shape(0).num_elements()),
      batch_(batch_shape(context).num_elements()) {}

void SampleGrid::fill(RunContext& run,
                      FunctionRef<double(std::int64_t, std::uint64_t)> draw) const {
  if (size_ == 0) return;
  constexpr double kCyclesPerSample = 400;
  const std::int64_t samples = size_ / batch_;
  const auto fill_range = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    for (std::int64_t i = begin; i < end; ++i) {
      const std::int64_t member = i % batch_;
      store_sample(dtype_, run.output(0), i, draw(member, (member * samples) + (i / batch_)));
    }
  };
  run.parallel_ranges(size_, kCyclesPerSample, fill_range);
}

}  // namespace kiln
