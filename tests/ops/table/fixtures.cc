// Reads what make_fixtures.py writes: for each case a line "NAME:", and then for each result a line
// with its dtype, its rank, its sizes, and its elements or, if there are many, their digest.
#include <absl/strings/escaping.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>
#include <string_view>

#include "runtime/tensor/dispatch.h"
#include "tests/ops/table/checks.h"
#include "tests/ops/table/numbers.h"

namespace kiln::test {
namespace {

constexpr std::int64_t kMostElementsListed = 100;
constexpr std::size_t kDigestSize = 31;
constexpr const char* kRemedy = "; if the case changed, run tests/ops/make_fixtures.py";

using Fixture = std::map<std::string, std::vector<std::string>>;

const Fixture& read_fixture(const std::string& path) {
  static std::map<std::string, Fixture> fixtures;
  Fixture& fixture = fixtures[path];
  if (!fixture.empty()) return fixture;

  std::ifstream file("ops/" + path);
  if (!file) file.open("tests/ops/" + path);
  check(file.is_open(), "cannot open tests/ops/", path, ", from the project's root or from tests/",
        kRemedy);
  std::string name;
  for (std::string line; std::getline(file, line);) {
    if (line.ends_with(':')) {
      name = line.substr(0, line.size() - 1);
      fixture.try_emplace(name);
    } else if (line.starts_with(' ')) {
      fixture[name].push_back(line);
    }
  }
  return fixture;
}

std::string next_word(std::istream& line) {
  std::string word;
  check(static_cast<bool>(line >> word), "a line of the fixture is cut short");
  return word;
}

// Unlike a stream, these take "nan", "inf" and denormals.
double next_real(std::istream& line) { return std::strtod(next_word(line).c_str(), nullptr); }
std::int64_t next_integer(std::istream& line) { return std::stoll(next_word(line)); }

// Each string is in quotes, with escapes for all but letters, digits and punctuation.
Tensor read_strings(std::istream& line, const Shape& shape) {
  std::vector<std::string> texts(shape.num_elements());
  for (std::string& text : texts) {
    const std::string word = next_word(line);
    check(absl::CUnescape(word.substr(1, word.size() - 2), &text), "a bad string: ", word);
  }
  return Tensor::of<std::string>(shape, texts);
}

Tensor read_elements(std::istream& line, DType dtype, const Shape& shape) {
  if (dtype == DType::kString) return read_strings(line, shape);
  if (is_inexact(dtype)) {
    std::vector<double> numbers(shape.num_elements() * (is_complex(dtype) ? 2 : 1));
    for (double& number : numbers) number = next_real(line);
    return from_doubles(dtype, shape, numbers);
  }
  Tensor tensor(dtype == DType::kUInt64 ? dtype : DType::kInt64, shape);
  // This reads a negative number as its two's complement.
  std::generate_n(static_cast<std::uint64_t*>(tensor.mutable_data()), tensor.num_elements(),
                  [&] { return std::stoull(next_word(line)); });
  return tensor.converted(dtype);
}

// A digest is a few weighted sums, so that every element counts and so does its place.
void check_digest(std::istream& line, const Tensor& actual, double bound, const std::string& what) {
  std::array<double, kDigestSize> sums{};
  std::array<double, kDigestSize> slack{};
  std::uint32_t index = 0;
  for (double element : to_doubles(actual)) {
    if (std::isnan(element)) element = 77;
    if (std::isinf(element)) element = std::copysign(99, element);
    const double weight = 1 + ((index * 2654435761U >> 24U) / 256.0);
    sums[index % kDigestSize] += weight * element;
    slack[index % kDigestSize] += weight * (1 + std::abs(element)) * (bound + 1e-13);
    ++index;
  }
  for (std::size_t i = 0; i < kDigestSize; ++i) {
    const double expected = next_real(line);
    check(std::abs(sums[i] - expected) <= slack[i], what, " differs in the elements ", i, " + ",
          kDigestSize, "n, whose weighted sum is ", sums[i], ", expected ", expected, kRemedy);
  }
}

void check_result(const std::string& text, const Tensor& actual, double bound,
                  const std::string& what) {
  std::istringstream line(text);
  const std::string dtype = next_word(line);
  Shape shape;
  for (std::int64_t rank = next_integer(line); rank > 0; --rank) {
    shape.push_back(next_integer(line));
  }
  check(dtype == to_string(actual.dtype()) && shape == actual.shape(), what, " is ", actual.dtype(),
        " ", actual.shape(), ", expected ", dtype, " ", shape, kRemedy);
  if (shape.num_elements() > kMostElementsListed && actual.dtype() != DType::kString) {
    check_digest(line, actual, bound, what);
  } else {
    check_close(actual, read_elements(line, actual.dtype(), shape), bound, what);
  }
}

}  // namespace

std::string fixture_path(const OpCase& op_case) {
  const std::string_view source = op_case.where.file;
  const std::size_t slash = source.rfind('/');
  const std::size_t folder = source.rfind('/', slash - 1) + 1;
  return cat(source.substr(folder, slash - folder), "/", op_case.file, "_cases.txt");
}

void check_against_fixture(const OpCase& op_case, const std::vector<Tensor>& results) {
  const Fixture& fixture = read_fixture(fixture_path(op_case));
  check(fixture.contains(op_case.name), "the fixture lacks this case", kRemedy);
  const std::vector<std::string>& lines = fixture.at(op_case.name);
  check(lines.size() == results.size(), "there are ", results.size(),
        " results and variables, and in the fixture ", lines.size(), kRemedy);
  for (std::size_t i = 0; i < results.size(); ++i) {
    check_result(lines[i], results[i], bound_for(results[i].dtype(), op_case.bound),
                 cat("against TensorFlow, result ", i));
  }
}

}  // namespace kiln::test
