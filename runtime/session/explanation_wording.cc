#include "runtime/session/explanation_wording.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <limits>

#include "runtime/base/check.h"

namespace kiln {
namespace {

bool begins_character(char byte) { return (static_cast<unsigned char>(byte) & 0xc0) != 0x80; }

}  // namespace

const ExplainedTensor& explained_tensor(const Explanation& plan, int index) {
  require(index >= 0 && static_cast<std::size_t>(index) < plan.tensors.size(),
          "the explanation refers to tensor ", index, ", but has ", plan.tensors.size());
  return plan.tensors[static_cast<std::size_t>(index)];
}

std::size_t count_characters(std::string_view text) {
  return static_cast<std::size_t>(std::count_if(text.begin(), text.end(), begins_character));
}

std::string abbreviated_name(std::string_view name, std::size_t limit) {
  constexpr std::string_view kDots = "...";
  std::string text = printable(name);
  if (count_characters(text) <= limit) return text;
  std::size_t begin = text.size();
  for (std::size_t used = kDots.size(); used < limit;) {
    if (begins_character(text[--begin])) ++used;
  }
  return text.replace(0, begin, kDots);
}

std::string with_one_decimal(double number) {
  std::array<char, std::numeric_limits<double>::max_exponent10 + 8> text{};
  char* const begin = text.data();
  return {begin,
          std::to_chars(begin, begin + text.size(), number, std::chars_format::fixed, 1).ptr};
}

std::string count_with_noun(std::size_t count, std::string_view noun) {
  return cat(count, " ", noun, count == 1 ? "" : "s");
}

std::string dtype_and_shape(const ExplainedTensor& tensor) {
  return tensor.dtype == DType::kVariant ? "tensor list" : cat(tensor.dtype, " ", tensor.shape);
}

std::string size_in_words(const ExplainedTensor& tensor) {
  const bool is_known = tensor.shape.is_fully_defined() && tensor.dtype != DType::kVariant;
  return is_known ? format_bytes(tensor.bytes) : "?";
}

std::string arena_in_words(const Explanation& plan) {
  if (plan.arena_bytes == 0) return "empty";
  std::size_t tensors = 0;
  std::size_t tensor_bytes = 0;
  for (const ExplainedTensor& tensor : plan.tensors) {
    // A view would take no memory of its own even with no reuse. An in-place result would.
    if (tensor.place == ExplainedTensor::Place::kArena &&
        tensor.sharing != ExplainedTensor::Sharing::kView) {
      ++tensors;
      tensor_bytes += tensor.bytes;
    }
  }
  std::size_t scratch_bytes = 0;
  for (const ExplainedKernel& kernel : plan.kernels) scratch_bytes += kernel.scratch_bytes;

  std::string contents = count_with_noun(tensors, "tensor");
  if (scratch_bytes > 0) contents = tensors > 0 ? contents + " and scratch" : "scratch";
  const std::size_t with_no_reuse = tensor_bytes + scratch_bytes;
  // Alignment can make a small arena larger than its contents.
  return cat(format_bytes(plan.arena_bytes), " for ", contents,
             with_no_reuse > plan.arena_bytes
                 ? cat(", which would take ", format_bytes(with_no_reuse), " with no reuse")
                 : "; reuse saves nothing here");
}

std::string peak_in_words(const Explanation& plan) {
  return cat(plan.peak_is_exact ? "" : "at least ", format_bytes(plan.peak_bytes));
}

}  // namespace kiln
