// Crossing between C and C++: exceptions become errors, and pointers are checked.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

#include "kiln/c.h"

namespace kiln::c_api {

// Call this in a catch block. It stores the exception in `*error`, and returns its code.
kiln_code_t report_exception(kiln_error_t** error) noexcept;

// Runs the body of a function that returns a code.
template <class Body>
kiln_code_t code_of(kiln_error_t** error, const Body& body) noexcept {
  try {
    body();
    return KILN_OK;
  } catch (...) {
    return report_exception(error);
  }
}

// Runs the body of a function that returns a pointer.
template <class Body>
auto result_of(kiln_error_t** error, const Body& body) noexcept {
  decltype(body()) result = nullptr;
  code_of(error, [&] { result = body(); });
  return result;
}

[[noreturn]] void throw_null(std::string_view argument);

// These throw InvalidArgumentError, which names the argument, for a null pointer.
template <class T>
T& required(T* pointer, std::string_view argument) {
  if (pointer == nullptr) throw_null(argument);
  return *pointer;
}
template <class T>
std::span<T> array_of(T* first, std::size_t count, std::string_view argument) {
  return {count == 0 ? first : &required(first, argument), count};
}
inline const char* text_of(const char* text, std::string_view argument) {
  return &required(text, argument);
}
inline std::span<const std::byte> bytes_at(const void* data, std::size_t count) {
  return array_of(static_cast<const std::byte*>(data), count, "data");
}

// A copy for kiln_free().
char* new_text(std::string_view text);

}  // namespace kiln::c_api
