#include "ops/extended/volumes/plane_stack.h"

#include <algorithm>

#include "ops/common/run_workers.h"
#include "ops/kernels/isa.h"
#include "ops/kernels/loops/elementwise.h"

namespace kiln {
namespace {

void add_floats(const float* from, std::int64_t count, float* to) {
  kernels::table<kernels::ElementwiseKernels>().add(to, to, from, nullptr, count, 0);
}

}  // namespace

PlaneStack::PlaneStack(const VolumeConv& conv)
    : conv_(conv), height_(conv.plane.lanewise() ? 1 : conv.z.taps) {
  // Each chunk reads the whole filter, so with a large filter the chunks grow as large.
  constexpr std::int64_t kChunkFloats = std::int64_t{1} << 20;
  const std::int64_t planes =
      std::max(kChunkFloats, filter_floats()) / multiply_dims(height_, conv.in_plane_size());
  const std::int64_t chunks = divide_up(conv.out_planes(), std::max<std::int64_t>(planes, 1));
  chunk_planes_ = divide_up(conv.out_planes(), chunks);
}

kernels::Range PlaneStack::chunk(std::int64_t index) const {
  return {index * chunk_planes_, std::min((index + 1) * chunk_planes_, conv_.out_planes())};
}

kernels::ConvShape PlaneStack::shape_of_chunk(std::int64_t index) const {
  kernels::ConvShape shape = conv_.plane;
  shape.batch = chunk(index).size();
  shape.in_channels *= height_;
  return shape;
}

std::int64_t PlaneStack::stack_floats() const {
  return chunk_planes_ * height_ * conv_.in_plane_size();
}

std::int64_t PlaneStack::filter_floats() const {
  return height_ * conv_.plane.taps() * conv_.plane.group_in() * conv_.plane.out_channels;
}

// The channels of one group stay together: a stack's pixel is [groups, planes, group_in].
PlaneStack::RowLayout PlaneStack::row_layout() const {
  const kernels::ConvShape& plane = conv_.plane;
  if (height_ == 1) return {1, plane.x.in * plane.in_channels};
  return {plane.x.in * plane.groups, plane.group_in()};
}

void PlaneStack::gather(const RunContext& run, const float* volume, kernels::Range planes,
                        std::int64_t pass, float* stacks) const {
  const RowLayout layout = row_layout();
  const std::int64_t row_floats = layout.pieces * layout.floats;
  const std::int64_t rows = conv_.plane.y.in;
  const auto gather_rows = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    for (std::int64_t row = begin; row < end; ++row) {
      for (std::int64_t level = 0; level < height_; ++level) {
        const std::int64_t source = conv_.source_plane(planes.begin + (row / rows), pass + level);
        float* to = stacks + (row * row_floats * height_) + (level * layout.floats);
        const std::int64_t from = ((source * rows) + (row % rows)) * row_floats;
        for (std::int64_t piece = 0; piece < layout.pieces; ++piece) {
          const std::int64_t offset = piece * layout.floats;
          if (source < 0) {
            std::fill_n(to + (offset * height_), layout.floats, 0.0F);
          } else {
            std::copy_n(volume + from + offset, layout.floats, to + (offset * height_));
          }
        }
      }
    }
  };
  run.parallel_ranges(planes.size() * rows, static_cast<double>(row_floats * height_), gather_rows);
}

// Several stacks hold the same plane, so a thread takes its rows of all of them.
void PlaneStack::add_back(const RunContext& run, const float* stacks, kernels::Range planes,
                          std::int64_t pass, float* volume) const {
  const RowLayout layout = row_layout();
  const std::int64_t row_floats = layout.pieces * layout.floats;
  const std::int64_t rows = conv_.plane.y.in;
  const auto add = kernels::table<kernels::ElementwiseKernels>().add;
  const auto add_rows = [&](std::int64_t begin, std::int64_t end, int /*worker*/) {
    for (std::int64_t stack = 0; stack < planes.size(); ++stack) {
      for (std::int64_t level = 0; level < height_; ++level) {
        const std::int64_t source = conv_.source_plane(planes.begin + stack, pass + level);
        if (source < 0) continue;
        const float* from =
            stacks + (stack * rows * row_floats * height_) + (level * layout.floats);
        float* to = volume + (source * rows * row_floats);
        for (std::int64_t at = begin * row_floats; at < end * row_floats; at += layout.floats) {
          add(to + at, to + at, from + (at * height_), nullptr, layout.floats, 0);
        }
      }
    }
  };
  run.parallel_ranges(rows, static_cast<double>(planes.size() * row_floats * height_), add_rows);
}

void PlaneStack::gather_filter(const float* filter, std::int64_t pass, float* flat) const {
  const std::int64_t taps = conv_.plane.taps();
  const std::int64_t floats = conv_.plane.group_in() * conv_.plane.out_channels;
  for (std::int64_t tap = 0; tap < taps; ++tap) {
    for (std::int64_t level = 0; level < height_; ++level, flat += floats) {
      std::copy_n(filter + ((((pass + level) * taps) + tap) * floats), floats, flat);
    }
  }
}

void PlaneStack::add_back_filter(const float* flat, std::int64_t pass, float* filter) const {
  const std::int64_t taps = conv_.plane.taps();
  const std::int64_t floats = conv_.plane.group_in() * conv_.plane.out_channels;
  for (std::int64_t tap = 0; tap < taps; ++tap) {
    for (std::int64_t level = 0; level < height_; ++level, flat += floats) {
      add_floats(flat, floats, filter + ((((pass + level) * taps) + tap) * floats));
    }
  }
}

std::int64_t packed_volume_filter_floats(const PlaneStack& stack, kernels::ConvMethod method) {
  return multiply_dims(
      stack.passes(), packed_filter_floats(stack.shape_of_chunk(0), method, kernels::active_isa()));
}

void pack_volume_filter(const RunContext& run, const PlaneStack& stack, kernels::ConvMethod method,
                        const float* filter, float* flat, float* packed) {
  const std::int64_t floats = packed_volume_filter_floats(stack, method) / stack.passes();
  for (std::int64_t pass = 0; pass < stack.passes(); ++pass) {
    stack.gather_filter(filter, pass, flat);
    pack_filter(stack.shape_of_chunk(0), method, kernels::active_isa(), flat,
                packed + (pass * floats), RunWorkers(run));
  }
}

VolumeConvolution::VolumeConvolution(PrepareContext& context, const PlaneStack& stack,
                                     kernels::ConvMethod method)
    : stack_(stack),
      backward_(method.backward),
      packed_floats_(packed_volume_filter_floats(stack, method) / stack.passes()),
      full_(stack.shape_of_chunk(0), method, kernels::Target::host(context.threads())),
      last_(stack.shape_of_chunk(stack.chunks() - 1), method,
            kernels::Target::host(context.threads())),
      stacks_(reserve_floats(context, stack.stack_floats())),
      scratch_(reserve_floats(context, std::max(full_.scratch_floats(), last_.scratch_floats()))) {}

void VolumeConvolution::run(const RunContext& run, const float* input, const float* packed_filter,
                            const kernels::ProductOutput& output) const {
  const VolumeConv& conv = stack_.conv();
  auto* stacks = run.scratch<float>(stacks_);
  auto* scratch = run.scratch<float>(scratch_);
  const RunWorkers workers(run);
  if (backward_) std::fill_n(output.data, conv.batch * conv.z.in * conv.in_plane_size(), 0.0F);
  for (std::int64_t chunk = 0; chunk < stack_.chunks(); ++chunk) {
    const kernels::Convolution& convolution = chunk + 1 < stack_.chunks() ? full_ : last_;
    const kernels::Range planes = stack_.chunk(chunk);
    const std::int64_t offset = planes.begin * conv.out_plane_size();
    for (std::int64_t pass = 0; pass < stack_.passes(); ++pass) {
      const float* filter = packed_filter + (pass * packed_floats_);
      if (backward_) {
        convolution.run(input + offset, filter, {.data = stacks}, scratch, workers);
        stack_.add_back(run, stacks, planes, pass, output.data);
        continue;
      }
      kernels::ProductOutput part = output.from(planes.begin, 0, conv.out_plane_size());
      part.accumulate = pass > 0;
      if (pass + 1 < stack_.passes()) part.epilogue = {};
      stack_.gather(run, input, planes, pass, stacks);
      convolution.run(stacks, filter, part, scratch, workers);
    }
  }
}

Kernel prepare_volume_filter_gradient(PrepareContext& context, const PlaneStack& stack) {
  const auto target = kernels::Target::host(context.threads());
  const kernels::FilterGradient full(stack.shape_of_chunk(0), target);
  const kernels::FilterGradient last(stack.shape_of_chunk(stack.chunks() - 1), target);
  const ScratchBlock stacks = reserve_floats(context, stack.stack_floats());
  const ScratchBlock flat = reserve_floats(context, stack.filter_floats());
  const ScratchBlock scratch =
      reserve_floats(context, std::max(full.scratch_floats(), last.scratch_floats()));
  return [=](RunContext& run) {
    std::fill_n(run.output<float>(0), stack.passes() * stack.filter_floats(), 0.0F);
    for (std::int64_t chunk = 0; chunk < stack.chunks(); ++chunk) {
      const kernels::FilterGradient& gradient = chunk + 1 < stack.chunks() ? full : last;
      const kernels::Range planes = stack.chunk(chunk);
      for (std::int64_t pass = 0; pass < stack.passes(); ++pass) {
        stack.gather(run, run.input<float>(0), planes, pass, run.scratch<float>(stacks));
        gradient.run(run.scratch<float>(stacks),
                     run.input<float>(2) + (planes.begin * stack.conv().out_plane_size()),
                     run.scratch<float>(flat), run.scratch<float>(scratch), RunWorkers(run));
        stack.add_back_filter(run.scratch<float>(flat), pass, run.output<float>(0));
      }
    }
  };
}

}  // namespace kiln
