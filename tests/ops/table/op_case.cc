#include "tests/ops/op_case.h"
#include "runtime/tensor/dtype_set.h"

#include <algorithm>
#include <cctype>
#include <stdexcept>
#include <string_view>
#include <utility>

namespace kiln::test {
namespace {

using AddCases = void (*)(Cases&);

std::vector<AddCases>& registered() {
  static std::vector<AddCases> functions;
  return functions;
}

template <class T>
Input literal_vector(std::initializer_list<T> values) {
  return Tensor::of<T>({static_cast<std::int64_t>(values.size())}, values);
}

std::string file_stem(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return std::string(path.substr(0, path.rfind("_cases.")));
}

}  // namespace

Input::Input(Tensor value)
    : literal(std::move(value)), dtype(literal.dtype()), shape(literal.shape()) {}

Input Input::constant() const {
  Input input = differentiated(false);
  input.is_constant = true;
  return input;
}

Input Input::differentiated(bool value) const {
  Input input = *this;
  input.is_differentiated = value;
  return input;
}

Input Input::distinct() const {
  Input input = *this;
  input.source = Source::kDistinct;
  return input;
}

Input uniform(DType dtype, const Shape& shape, double low, double high) {
  Input input;
  input.source = Input::Source::kUniform;
  input.dtype = dtype;
  input.shape = shape;
  input.low = low;
  input.high = high;
  input.is_differentiated = (kFloats | kComplexes).contains(dtype);
  return input;
}

Input f32(const Shape& shape, double low, double high) {
  return uniform(DType::kFloat32, shape, low, high);
}
Input f64(const Shape& shape, double low, double high) {
  return uniform(DType::kFloat64, shape, low, high);
}
Input i32(const Shape& shape, double low, double high) {
  return uniform(DType::kInt32, shape, low, high);
}
Input i64(const Shape& shape, double low, double high) {
  return uniform(DType::kInt64, shape, low, high);
}
Input u8(const Shape& shape, double low, double high) {
  return uniform(DType::kUInt8, shape, low, high);
}
Input bools(const Shape& shape) { return uniform(DType::kBool, shape, 0, 2); }

Input floats(std::initializer_list<float> values) { return literal_vector(values); }
Input ints(std::initializer_list<std::int32_t> values) { return literal_vector(values); }
Input strings(std::initializer_list<std::string_view> values) { return literal_vector(values); }

Results::Results(const Output& tensor) : tensors{tensor} {}
Results::Results(const Operation& operation) : tensors(operation.outputs()) {
  if (tensors.empty()) targets.push_back(operation);
}
Results::Results(std::vector<Output> list) : tensors(std::move(list)) {}
Results::Results(std::initializer_list<Output> list) : tensors(list) {}

Builder::Builder(const void* lambda, void (*destroy)(const void*), Results (*call)(const void*, In))
    : lambda_(lambda, destroy), call_(call) {}

OpCase& OpCase::fails(std::string text) {
  if (text.empty()) throw std::logic_error(name + ": say what the error's message contains");
  error = std::move(text);
  return *this;
}

OpCase& OpCase::expect(std::vector<Tensor> results) {
  expected = std::move(results);
  return *this;
}

OpCase& OpCase::same_as(Builder equivalent) {
  reference = std::move(equivalent);
  return *this;
}

OpCase& OpCase::tolerance(double new_bound) {
  bound = new_bound;
  return *this;
}

OpCase& OpCase::second_order() {
  gradient_order = 2;
  return *this;
}

OpCase& OpCase::skip_gradient() {
  gradient_order = 0;
  return *this;
}

OpCase& OpCase::allocates() {
  may_allocate = true;
  return *this;
}

OpCase& OpCase::needs_rank() {
  builder_needs = std::max(builder_needs, Knowledge::kRank);
  return gradient_needs_rank();
}

OpCase& OpCase::gradient_needs_rank() {
  gradient_needs = std::max(gradient_needs, Knowledge::kRank);
  return *this;
}

OpCase& OpCase::needs_shapes() {
  builder_needs = gradient_needs = Knowledge::kShape;
  return *this;
}

OpCase& Cases::add(const std::string& name, std::initializer_list<Input> inputs, Builder build,
                   Location where) {
  const std::string file = file_stem(where.file);
  const auto is_word = [](char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
  const auto is_twin = [&](const OpCase& other) {
    return other.name == name && other.file == file;
  };
  if (name.empty() || !std::ranges::all_of(name, is_word) || std::ranges::any_of(cases_, is_twin)) {
    throw std::logic_error(where.to_string() + ": the name '" + name + "' is bad or taken");
  }
  OpCase& added = cases_.emplace_back();
  added.file = file;
  added.name = name;
  added.where = where;
  added.inputs = inputs;
  added.build = std::move(build);
  return added;
}

bool register_cases(AddCases add_cases) noexcept {
  registered().push_back(add_cases);
  return true;
}

const std::deque<OpCase>& all_cases() {
  static const Cases kCases = [] {
    Cases cases;
    for (const AddCases add_cases : registered()) add_cases(cases);
    return cases;
  }();
  return kCases.all();
}

}  // namespace kiln::test
