// Errors, strings and lists.
#include "boundary.h"

#include <new>
#include <string>

#include "handles.h"
#include "kiln/error.h"

// NOLINTNEXTLINE(readability-identifier-naming): the name is C's.
struct kiln_error_t {
  kiln_code_t code = KILN_UNKNOWN;
  bool is_finalized = false;
  std::string message;
};

namespace kiln::c_api {
namespace {

// For when not even an error can be allocated. It is never changed or freed.
kiln_error_t* out_of_memory() {
  static kiln_error_t error{.code = KILN_RESOURCE_EXHAUSTED, .message = "out of memory"};
  return &error;
}

kiln_error_t* error_for_exception() noexcept try {
  try {
    throw;
  } catch (const Error& error) {
    return new kiln_error_t{static_cast<kiln_code_t>(error.code()),
                            dynamic_cast<const GraphFinalizedError*>(&error) != nullptr,
                            error.what()};
  } catch (const std::bad_alloc&) {
    return out_of_memory();
  } catch (const std::exception& error) {
    return new kiln_error_t{.message = error.what()};
  } catch (...) {
    return new kiln_error_t{.message = "a callback threw an exception"};
  }
} catch (const std::bad_alloc&) {
  return out_of_memory();
}

}  // namespace

kiln_code_t report_exception(kiln_error_t** error) noexcept {
  kiln_error_t* made = error_for_exception();
  const kiln_code_t code = made->code;
  kiln_error_destroy(error != nullptr ? std::exchange(*error, made) : made);
  return code;
}

void throw_null(std::string_view argument) {
  throw InvalidArgumentError(std::string(argument) + " is NULL");
}

char* new_text(std::string_view text) {
  char* copy = new char[text.size() + 1];
  copy[text.copy(copy, text.size())] = '\0';
  return copy;
}

}  // namespace kiln::c_api

const char* kiln_version() { return KILN_VERSION; }

void kiln_free(char* text) { delete[] text; }

kiln_code_t kiln_error_code(const kiln_error_t* error) {
  return error != nullptr ? error->code : KILN_OK;
}

const char* kiln_error_message(const kiln_error_t* error) {
  return error != nullptr ? error->message.c_str() : "";
}

int kiln_error_is_finalized(const kiln_error_t* error) {
  return error != nullptr && error->is_finalized;
}

void kiln_error_destroy(kiln_error_t* error) {
  if (error != kiln::c_api::out_of_memory()) delete error;
}

size_t kiln_names_count(const kiln_names_t* names) {
  return names != nullptr ? names->names.size() : 0;
}

const char* kiln_names_at(const kiln_names_t* names, size_t index) {
  return index < kiln_names_count(names) ? names->names[index].c_str() : nullptr;
}

void kiln_names_destroy(kiln_names_t* names) { delete names; }
