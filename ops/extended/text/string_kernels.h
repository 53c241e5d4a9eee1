// What the ops on strings share.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "ops/common/index_view.h"
#include "runtime/base/function_ref.h"
#include "runtime/op/op.h"

namespace kiln {

inline constexpr Param kStringInput = input(DType::kString);

// The shape rule of an op with one result for each element of input 0.
template <DType kResult>
void infer_each_string(InferContext& context) {
  context.add_output(kResult, context.shape(0));
}

// The kernel of such an op. `convert(run, text)` gives the result for one string.
template <class Convert>
Kernel map_strings(const PrepareContext& context, Convert convert) {
  return [count = context.shape(0).num_elements(), convert = std::move(convert)](RunContext& run) {
    using Result = decltype(convert(run, std::string_view()));
    const auto* texts = run.input<std::string_view>(0);
    auto* results = run.output<Result>(0);
    for (std::int64_t i = 0; i < count; ++i) results[i] = convert(run, texts[i]);
  };
}

// Builds a string without the heap. It is given its parts twice: to measure, and then to copy them.
class StringWriter {
 public:
  // The string that `write` makes. It lasts until the kernel ends.
  static std::string_view build(RunContext& run, FunctionRef<void(StringWriter&)> write);

  void add(std::string_view part) {
    if (target_ != nullptr) part.copy(target_ + size_, part.size());
    size_ += part.size();
  }
  // Adds `first` and `second`, `count` times over.
  void repeat(std::string_view first, std::string_view second, std::int64_t count);

 private:
  char* target_ = nullptr;  // Null while measuring.
  std::size_t size_ = 0;
};

// Refuses row splits that do not rise from 0 to `values`. Row i of a ragged tensor is its values
// from splits[i] to splits[i + 1].
void check_text_splits(IndexView splits, std::int64_t count, std::int64_t values);

// Stores a row split, and refuses one that the dtype cannot hold.
void set_text_split(RunContext& run, int output, DType dtype, std::int64_t index,
                    std::int64_t value);

// The beginning of a string, fit for an error message.
std::string excerpt_of(std::string_view text);

}  // namespace kiln
