#include "ops/kernels/loops/pool.h"

#include "ops/kernels/loops/lanes.h"

namespace kiln::kernels::KILN_ISA_NAMESPACE {
namespace {

struct Span {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
};

KILN_INLINE Span intersect(Span a, Span b) {
  return {a.begin > b.begin ? a.begin : b.begin, a.end < b.end ? a.end : b.end};
}

// The inputs under a window.
KILN_INLINE Span covered(const PoolAxis& axis, int64_t output) {
  const int64_t first = (output * axis.stride) - axis.pad;
  return intersect({first, first + axis.size}, {0, axis.input});
}

// The outputs whose windows touch `inputs`.
Span touching(const PoolAxis& axis, Span inputs) {
  const int64_t before = inputs.begin + axis.pad - axis.size;
  return intersect({before < 0 ? 0 : (before / axis.stride) + 1,
                    ((inputs.end - 1 + axis.pad) / axis.stride) + 1},
                   {0, axis.output});
}

// The part of an image under one window. Offsets count elements.
struct Patch {
  Span rows;
  Span columns;
  int64_t row_stride;
  int64_t channels;

  int64_t pixels() const { return rows.size() * columns.size(); }

  // Calls `body(offset, row)` for each pixel, in row-major order.
  template <class Body>
  KILN_INLINE void for_each_pixel(const Body& body) const {
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t end = (row * row_stride) + (columns.end * channels);
      for (int64_t at = (row * row_stride) + (columns.begin * channels); at < end; at += channels) {
        body(at, row);
      }
    }
  }
};

// Calls `body(lanes, patch, channel, pooled)` over the windows of some output rows, where `pooled`
// is the offset of that window and channel in the pooled image.
template <class T, class Body>
KILN_INLINE void for_each_window(const PoolShape& given, Span output_rows, const Body& body) {
  const PoolShape shape =
      given;  // A vector store cannot alias this copy, so it stays in registers.
  for (int64_t y = output_rows.begin; y < output_rows.end; ++y) {
    for (int64_t x = 0; x < shape.columns.output; ++x) {
      const Patch patch{covered(shape.rows, y), covered(shape.columns, x),
                        shape.columns.input * shape.channels, shape.channels};
      const int64_t pooled = ((y * shape.columns.output) + x) * shape.channels;
      for_each_lanes<T>(shape.channels, [&](auto lanes, int64_t channel) KILN_INLINE_BODY {
        body(lanes, patch, channel, pooled + channel);
      });
    }
  }
}

template <class Lanes, class T>
KILN_INLINE auto largest(Lanes lanes, const Patch& patch, const T* image, T floor) {
  auto best = lanes.all(floor);
  patch.for_each_pixel([&](int64_t at, int64_t /*row*/)
                           KILN_INLINE_BODY { best = keep_larger(best, lanes.load(image + at)); });
  return best;
}

template <class T>
void max_pool(const PoolShape& shape, const PoolTask& task) {
  const T* image = static_cast<const T*>(task.image);
  T* result = static_cast<T*>(task.result);
  for_each_window<T>(
      shape, {task.begin, task.end},
      [=](auto lanes, const Patch& patch, int64_t channel, int64_t pooled) KILN_INLINE_BODY {
        lanes.store(result + pooled, largest(lanes, patch, image + channel, kLowest<T>));
      });
}

template <class T>
void average_pool(const PoolShape& shape, const PoolTask& task) {
  const T* image = static_cast<const T*>(task.image);
  T* result = static_cast<T*>(task.result);
  for_each_window<T>(
      shape, {task.begin, task.end},
      [=](auto lanes, const Patch& patch, int64_t channel, int64_t pooled) KILN_INLINE_BODY {
        auto sum = lanes.all(0);
        patch.for_each_pixel([&](int64_t at, int64_t /*row*/) KILN_INLINE_BODY {
          sum = sum + lanes.load(image + channel + at);
        });
        lanes.store(result + pooled, sum * lanes.all(1 / static_cast<T>(patch.pixels())));
      });
}

template <class T>
void max_select(const PoolShape& shape, const PoolTask& task) {
  const T* image = static_cast<const T*>(task.image);
  const T* source = static_cast<const T*>(task.gradient);
  T* result = static_cast<T*>(task.result);
  for_each_window<T>(
      shape, {task.begin, task.end},
      [=](auto lanes, const Patch& patch, int64_t channel, int64_t pooled) KILN_INLINE_BODY {
        auto best = lanes.all(kMinusInfinity<T>);
        auto chosen = lanes.all(0);
        patch.for_each_pixel([&](int64_t at, int64_t /*row*/) KILN_INLINE_BODY {
          const auto value = lanes.load(image + channel + at);
          chosen = if_less(best, value, lanes.load(source + channel + at), chosen);
          best = keep_larger(best, value);
        });
        lanes.store(result + pooled, chosen);
      });
}

// The rows of an image's gradient that one task writes. A window that extends into other tasks'
// rows is worked on by each of them, so that no two threads add to one element.
template <class T>
class Band {
 public:
  Band(const PoolShape& shape, const PoolTask& task)
      : data_(static_cast<T*>(task.result)),
        rows_{task.begin, task.end},
        written_once_(shape.tiles()) {
    const int64_t row_size = shape.columns.input * shape.channels;
    if (!written_once_) {
      std::memset(data_ + (rows_.begin * row_size), 0, rows_.size() * row_size * sizeof(T));
    }
  }

  template <class Lanes, class Value>
  KILN_INLINE void add(Lanes lanes, int64_t at, int64_t row, Value value) const {
    if (row < rows_.begin || row >= rows_.end) return;
    lanes.store(data_ + at, written_once_ ? value : value + lanes.load(data_ + at));
  }

 private:
  T* data_;
  Span rows_;
  bool written_once_;
};

template <class T>
void route_to_largest(const PoolShape& shape, const PoolTask& task, bool only_positive) {
  const T* image = static_cast<const T*>(task.image);
  const T* gradient = static_cast<const T*>(task.gradient);
  const Band<T> band(shape, task);
  for_each_window<T>(
      shape, touching(shape.rows, {task.begin, task.end}),
      [=](auto lanes, const Patch& patch, int64_t channel, int64_t pooled) KILN_INLINE_BODY {
        const auto zero = lanes.all(0);
        const auto best = largest(lanes, patch, image + channel, kMinusInfinity<T>);
        auto left = lanes.load(gradient + pooled);
        if (only_positive) left = if_less(zero, best, left, zero);
        patch.for_each_pixel([&](int64_t at, int64_t row) KILN_INLINE_BODY {
          const auto value = lanes.load(image + channel + at);
          band.add(lanes, channel + at, row, if_equal(value, best, left, zero));
          left = if_equal(value, best, zero, left);
        });
      });
}

template <class T, bool kOnlyPositive>
void max_gradient(const PoolShape& shape, const PoolTask& task) {
  route_to_largest<T>(shape, task, kOnlyPositive);
}

template <class T>
void average_gradient(const PoolShape& shape, const PoolTask& task) {
  const T* gradient = static_cast<const T*>(task.gradient);
  const Band<T> band(shape, task);
  for_each_window<T>(
      shape, touching(shape.rows, {task.begin, task.end}),
      [=](auto lanes, const Patch& patch, int64_t channel, int64_t pooled) KILN_INLINE_BODY {
        const auto share =
            lanes.load(gradient + pooled) * lanes.all(1 / static_cast<T>(patch.pixels()));
        patch.for_each_pixel([&](int64_t at, int64_t row)
                                 KILN_INLINE_BODY { band.add(lanes, channel + at, row, share); });
      });
}

template <class T>
constexpr PoolLoops kLoops = {.max = max_pool<T>,
                              .average = average_pool<T>,
                              .max_gradient = max_gradient<T, false>,
                              .max_relu_gradient = max_gradient<T, true>,
                              .max_select = max_select<T>,
                              .average_gradient = average_gradient<T>};

}  // namespace

constinit const PoolKernels kPoolKernels = {kLoops<float>, kLoops<double>, max_pool<int32_t>,
                                            max_pool<int64_t>, max_pool<uint8_t>};

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
