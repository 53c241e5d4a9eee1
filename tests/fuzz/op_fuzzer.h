// What the fuzzers of ops share. An input's first eight bytes choose an op and its attributes, and
// the rest is the data. make_seeds.py writes inputs of this form.
#pragma once

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/kiln.h"
#include "tests/fuzz/fuzzer.h"

namespace kiln::fuzzing {

class OpInput {
 public:
  explicit OpInput(std::string_view bytes)
      : choices_(bytes.substr(0, kChoiceBytes)), data_(bytes.substr(choices_.size())) {}

  // Each of these uses up one byte, and takes a 0 when none is left.
  int byte() {
    if (choices_.empty()) return 0;
    const auto value = static_cast<std::uint8_t>(choices_.front());
    choices_.remove_prefix(1);
    return value;
  }
  int number(int low, int high) { return low + (byte() % (high - low + 1)); }
  bool flag() { return byte() % 2 == 1; }
  template <class T>
  T pick(std::initializer_list<T> values) {
    return values.begin()[byte() % values.size()];
  }

  // The data as one string.
  Output scalar() { return fed(Tensor::scalar(data_)); }
  // The data as a vector, cut at each separator.
  Output vector() {
    std::vector<std::string_view> strings;
    do {
      strings.push_back(take());
    } while (!data_.empty());
    return fed(Tensor::of<std::string_view>({std::ssize(strings)}, strings));
  }
  // Removes the data up to the first separator, and returns it.
  std::string_view take() {
    const std::string_view first = data_.substr(0, data_.find(kSeparator));
    data_.remove_prefix(std::min(first.size() + kSeparator.size(), data_.size()));
    return first;
  }

  // A placeholder, so that the kernel runs in the session and is not folded.
  Output fed(const Tensor& value) {
    const Output placeholder = ops::placeholder(graph_, value.dtype(), value.shape());
    feeds_.push_back({placeholder, value});
    return placeholder;
  }

  // Runs the node that computes `result`, and reads every output as a caller would.
  void run(const Output& result) const {
    Session session(graph_, {.threads = 1, .memory_limit = kMemoryLimit});
    for (const Tensor& output : session.run(result.op().outputs(), feeds_)) {
      if (output.dtype() != DType::kString) continue;
      for (const std::string_view text : output.values<std::string_view>()) {
        [[maybe_unused]] const volatile std::size_t hash = std::hash<std::string_view>()(text);
      }
    }
  }

 private:
  static constexpr std::size_t kChoiceBytes = 8;
  static constexpr std::string_view kSeparator = "~~";
  static constexpr std::size_t kMemoryLimit = 16 << 20;

  std::string_view choices_;
  std::string_view data_;
  Graph graph_;
  Feeds feeds_;
};

inline void fuzz_op(std::string_view bytes, Output (*build)(OpInput&)) {
  OpInput input(bytes);
  attempt([&] { input.run(build(input)); });
}

}  // namespace kiln::fuzzing
