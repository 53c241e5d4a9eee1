#include "ops/kernels/chain.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace kiln::kernels {
namespace {

// What the buffers have of the stack, together.
constexpr int64_t kBufferFloats = 2048;
// From this length on, a call for each row costs less than repeating an operand's row in a buffer.
constexpr int64_t kLongChainRow = 128;

bool repeats_a_row(const ChainOperand& operand) {
  return operand.row_bytes == 0 && operand.column_bytes != 0;
}

}  // namespace

Chain::Chain(int operand_count, std::vector<Step> steps)
    : operand_count_(operand_count), steps_(std::move(steps)) {
  const auto is_read_from = [&](int value, int first_step) {
    return std::any_of(steps_.begin() + first_step, steps_.end(), [value](const Step& step) {
      return std::count(step.operands.begin(), step.operands.begin() + step.arity, value) > 0;
    });
  };
  // A result takes no operand's buffer, since their elements may differ in size.
  std::vector<int> held;  // By each buffer.
  for (int step = 0; step + 1 < std::ssize(steps_); ++step) {
    auto free = std::ranges::find_if(held, [&](int value) { return !is_read_from(value, step); });
    if (free == held.end()) free = held.insert(free, 0);
    *free = 1 + operand_count_ + step;
    buffers_.push_back(static_cast<int>(free - held.begin()));
  }
  buffer_count_ = static_cast<int>(held.size());
}

// One call of apply().
class Chain::Pass {
 public:
  Pass(const Chain& chain, const Operands& operands, int extra_buffers)
      : chain_(chain), operands_(operands) {
    const int buffers = chain.buffer_count_ + extra_buffers;
    if (buffers > 0) longest_run_ = kBufferFloats / buffers / kCacheLineFloats * kCacheLineFloats;
    for (int i = 0; i < chain.operand_count_; ++i) {
      if (operands[i].column_bytes == 0) repeated_ |= uint64_t{2} << i;
    }
  }

  int64_t longest_run() const { return longest_run_; }

  // Makes each run read `count` copies of an operand's row, from a buffer.
  void repeat_rows(Range columns, int64_t count) {
    int buffer = chain_.buffer_count_;
    for (int i = 0; i < chain_.operand_count_; ++i) {
      if (!repeats_a_row(operands_[i])) continue;
      auto* to = reinterpret_cast<std::byte*>(buffers_ + (buffer++ * longest_run_));
      int64_t done = columns.size() * operands_[i].column_bytes;
      const int64_t total = count * done;
      std::memcpy(to, operands_[i].data + (columns.begin * operands_[i].column_bytes), done);
      for (; done < total; done *= 2) std::memcpy(to + done, to, std::min(done, total - done));
      slots_[1 + i] = to;
      buffered_ |= 1U << i;
    }
  }

  // Takes `count` values that are contiguous, as they are in each operand.
  void run(float* values, int64_t row, int64_t column, int64_t count) {
    slots_[0] = values;
    for (int i = 0; i < chain_.operand_count_; ++i) {
      if ((buffered_ >> i & 1U) != 0) continue;
      const auto& [data, row_bytes, column_bytes] = operands_[i];
      slots_[1 + i] = data + (row * row_bytes) + (column * column_bytes);
    }
    for (std::size_t index = 0; index < chain_.steps_.size(); ++index) {
      const Step& step = chain_.steps_[index];
      const void* inputs[3] = {};
      unsigned repeated = 0;
      for (int k = 0; k < step.arity; ++k) {
        inputs[k] = slots_[step.operands[k]];
        repeated |= static_cast<unsigned>(repeated_ >> step.operands[k] & 1U) << k;
      }
      if (step.parameter) {
        inputs[step.arity] = &*step.parameter;
        repeated |= 1U << step.arity;
      }
      const bool is_last = index == chain_.buffers_.size();
      float* result = is_last ? values : buffers_ + (chain_.buffers_[index] * longest_run_);
      step.loop(result, inputs[0], inputs[1], inputs[2], count, repeated);
      slots_[1 + chain_.operand_count_ + index] = result;
    }
  }

 private:
  const Chain& chain_;
  const Operands& operands_;
  int64_t longest_run_ = INT32_MAX;
  uint64_t repeated_ = 0;  // A bit for each value that has one element for a whole run.
  unsigned buffered_ = 0;  // A bit for each operand.
  const void* slots_[1 + kMaxOperands + kMaxSteps];
  alignas(64) float buffers_[kBufferFloats];
};

void Chain::apply(const Operands& operands, float* values, int64_t stride, Range rows,
                  Range columns) const {
  const int64_t width = columns.size();
  const std::span used(operands.data(), operand_count_);
  const auto repeated_rows = static_cast<int>(std::ranges::count_if(used, repeats_a_row));
  // Whether a run may go on from the end of one row to the start of the next.
  const bool joins_rows =
      stride == width && rows.size() > 1 && (repeated_rows == 0 || width < kLongChainRow) &&
      std::ranges::all_of(used, [width](const ChainOperand& operand) {
        return operand.row_bytes == 0 || operand.row_bytes == width * operand.column_bytes;
      });
  Pass pass(*this, operands, joins_rows ? repeated_rows : 0);
  if (joins_rows && width <= pass.longest_run()) {
    const int64_t band = std::min(rows.size(), pass.longest_run() / width);
    pass.repeat_rows(columns, band);
    for (int64_t row = rows.begin; row < rows.end; row += band) {
      pass.run(values + ((row - rows.begin) * width), row, columns.begin,
               std::min(band, rows.end - row) * width);
    }
    return;
  }
  for (int64_t row = 0; row < rows.size(); ++row) {
    for (int64_t done = 0; done < width; done += pass.longest_run()) {
      pass.run(values + (row * stride) + done, rows.begin + row, columns.begin + done,
               std::min(pass.longest_run(), width - done));
    }
  }
}

}  // namespace kiln::kernels
