// Printing a tensor, in the manner of NumPy.
#include <absl/strings/escaping.h>

#include <algorithm>
#include <cmath>
#include <ostream>
#include <string>

#include "kiln/tensor.h"
#include "runtime/base/float_mode.h"
#include "runtime/tensor/dispatch.h"
#include "runtime/tensor/shape_math.h"
#include "runtime/tensor/user_memory.h"

namespace kiln {
namespace {

constexpr std::int64_t kMostPrintedWhole = 1000;
constexpr std::int64_t kPrintedAtEachEnd = 3;
constexpr std::size_t kMostCharacters = 200;

void print_element(std::ostream& out, const Tensor& tensor, std::int64_t index) {
  dispatch<kStorable>(tensor.dtype(), [&]<class T>() {
    const T value = static_cast<const T*>(tensor.data())[index];
    if constexpr (std::same_as<T, bool>) {
      out << (value ? "true" : "false");
    } else if constexpr (std::same_as<T, std::string_view>) {
      const std::string_view shown = value.substr(0, kMostCharacters);
      out << '"' << absl::Utf8SafeCHexEscape({shown.data(), shown.size()})
          << (value.size() > kMostCharacters ? "\"..." : "\"");
    } else if constexpr (ComplexNumber<T>) {
      out << value.real() << (std::signbit(value.imag()) ? "" : "+") << value.imag() << 'j';
    } else {
      out << +plain_value(value);
    }
  });
}

// Recurses at most kMaxRank deep.
void print_from(std::ostream& out, const Tensor& tensor, int axis, std::int64_t first) {
  const Shape& shape = tensor.shape();
  if (axis == shape.rank()) {
    print_element(out, tensor, first);
    return;
  }
  const std::int64_t stride = product_of_dims(shape, axis + 1, shape.rank());
  const std::string separator =
      axis + 1 == shape.rank() ? ", " : ",\n" + std::string(axis + 1, ' ');
  const bool shorten =
      tensor.num_elements() > kMostPrintedWhole && shape[axis] > 2 * kPrintedAtEachEnd;
  out << '[';
  for (std::int64_t i = 0; i < shape[axis]; ++i) {
    if (i > 0) out << separator;
    if (shorten && i == kPrintedAtEachEnd) {
      out << "..." << separator;
      i = shape[axis] - kPrintedAtEachEnd;
    }
    print_from(out, tensor, axis + 1, first + (i * stride));
  }
  out << ']';
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  if (!tensor.has_value()) return out << "<no value>";
  out << tensor.dtype() << ' ' << tensor.shape();
  if (tensor.num_elements() == 0) return out << " []";
  out << (tensor.shape().rank() > 1 ? '\n' : ' ');
  const FloatMode mode;
  print_from(out, readable(tensor), 0, 0);
  return out;
}

}  // namespace kiln
