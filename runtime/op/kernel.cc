#include "runtime/op/kernel.h"

#include <algorithm>

#include "runtime/base/check.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/shape_math.h"

namespace kiln {
namespace {

// Below this a hand-off between cores costs more than it saves.
constexpr double kCyclesWorthSharing = 12'000;
constexpr std::int64_t kRangesPerThread = 4;

}  // namespace

Kernel::Kernel(const void* state, std::size_t bytes, void (*run)(const void*, RunContext&),
               void (*destroy)(const void*))
    : state_(state, destroy), run_(run), bytes_(bytes) {}

Kernel::Kernel(const Kernel& other) noexcept : state_(other.state_), run_(other.run_) {}

Kernel& Kernel::operator=(const Kernel& other) noexcept { return *this = Kernel(other); }

Kernel::~Kernel() = default;

PrepareContext::PrepareContext(const SizedContext& context, int threads, std::size_t memory_limit,
                               Preparation& result)
    : SizedContext(context), threads_(threads), memory_limit_(memory_limit), result_(result) {
  for (int i = 0; i < output_count(); ++i) check_size(static_bytes(output(i)), &output(i));
}

void PrepareContext::check_size(std::size_t bytes, const TensorInfo* output) const {
  if (bytes <= memory_limit_) return;
  throw ResourceExhaustedError(
      cat(output != nullptr ? cat("its ", output->dtype, " result of shape ", output->shape)
                            : "its working memory",
          " takes ", format_bytes(bytes), ", which is past the session's memory limit of ",
          format_bytes(memory_limit_)));
}

ScratchBlock PrepareContext::reserve_scratch(std::size_t bytes) {
  check_size(bytes, nullptr);
  const std::size_t offset = result_.scratch_bytes;
  result_.scratch_bytes += align_up(bytes);
  return {offset, 0};
}

ScratchBlock PrepareContext::reserve_worker_scratch(std::size_t bytes) {
  check_size(bytes, nullptr);
  return {reserve_scratch(align_up(bytes) * threads()).offset, align_up(bytes)};
}

void PrepareContext::allocates_in_run(std::size_t bytes) {
  check_size(bytes, nullptr);
  result_.heap_bytes += bytes;
}

void PrepareContext::allow_in_place(int output, int input) {
  result_.in_place.push_back({output, input});
}

void PrepareContext::view_of(int output, int input, std::size_t byte_offset) {
  const bool empty = output_shape(output).num_elements() == 0;
  const std::size_t offset = empty ? 0 : byte_offset;
  if (offset + static_bytes(this->output(output)) > static_bytes(this->input(input))) {
    throw InternalError("a view extends past the end of its input");
  }
  result_.views.push_back({output, input, offset});
}

void PrepareContext::sets_own_outputs() { result_.sets_own_outputs = true; }

Kernel prepare_view(PrepareContext& context) {
  context.view_of(0, 0);
  return {};
}

std::string_view RunContext::keep(std::string_view text) {
  const std::span<char> room = keep_bytes(text.size());
  std::ranges::copy(text, room.begin());
  return {room.data(), room.size()};
}

void RunContext::parallel_ranges(std::int64_t count, double cycles_each,
                                 FunctionRef<void(std::int64_t, std::int64_t, int)> body) const {
  if (count <= 0) return;
  const double worth = static_cast<double>(count) * cycles_each / kCyclesWorthSharing;
  if (threads_ == 1 || worth < 1 || count == 1) {
    body(0, count, 0);
    return;
  }
  // A whole number of ranges for each thread, so that each meets the same data in the next kernel.
  const auto each = static_cast<std::int64_t>(
      std::clamp(worth / 4 / threads_, 1.0, static_cast<double>(kRangesPerThread)));
  const auto most = static_cast<std::int64_t>(std::min(2 * worth, 1e6));
  std::int64_t length = divide_up(count, std::min(each * threads_, most));
  if (length > 1024) length = divide_up(length, 64) * 64;  // Whole cache lines and vectors.
  parallel_for(divide_up(count, length), [&](std::int64_t range, int worker) {
    body(range * length, std::min(count, (range + 1) * length), worker);
  });
}

}  // namespace kiln
