// The names of dtypes and of sets of them, and checks of the table in kiln/dtype.h.
#include "kiln/dtype.h"

#include <ostream>
#include <string_view>

#include "runtime/base/check.h"
#include "runtime/tensor/dtype_set.h"

namespace kiln {
namespace {

constexpr bool rows_are_in_order() {
  int number = 0;
  for (const DTypeTraits& row : kDTypeTable) {
    if (row.number != number++) return false;
  }
  return true;
}

static_assert(rows_are_in_order(), "a row's index must be its dtype's number");
static_assert(sizeof(std::string_view) == size_of(DType::kString));
static_assert(kDTypeTable.size() <= DTypeSet::kCapacity, "DTypeSet needs more bits");

}  // namespace

std::string to_string(DType dtype) {
  const auto number = static_cast<std::int32_t>(dtype);
  const DTypeTraits& row = traits_of(dtype);
  return row.number == number ? row.name : cat("dtype ", number);
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

DType dtype_from_numpy_code(std::string_view code) {
  for (const DTypeTraits& row : kDTypeTable) {
    if (code == row.numpy_code) return static_cast<DType>(row.number);
  }
  return DType::kInvalid;
}

std::string DTypeSet::to_string() const {
  std::string text;
  for (DTypeSet rest = *this; rest.size() > 0; rest = rest.without(rest.first())) {
    if (!text.empty()) text += rest.size() == 1 ? " or " : ", ";
    text += kiln::to_string(rest.first());
  }
  return text;
}

void throw_unsupported_dtype(DType dtype, DTypeSet supported) {
  fail("the dtype must be ", supported.to_string(), ", but is ", dtype);
}

}  // namespace kiln
