// What the fuzzers share.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "kiln/error.h"
#include "runtime/base/function_ref.h"

// The signature and the name are libFuzzer's.
#define KILN_FUZZER(bytes)                                                            \
  static void fuzz(std::string_view bytes);                                           \
  extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) { \
    fuzz({reinterpret_cast<const char*>(data), size});                                \
    return 0;                                                                         \
  }                                                                                   \
  static void fuzz(std::string_view bytes)

namespace kiln::fuzzing {

// Whether `action` ran to its end. Bad input may only get one of Kiln's errors, and not the one
// that admits a bug: any other exception escapes, and is a finding.
inline bool attempt(FunctionRef<void()> action) {
  try {
    action();
    return true;
  } catch (const InternalError&) {
    throw;
  } catch (const Error&) {
    return false;
  }
}

// Writes a file in a folder of this process's own, under TMPDIR.
inline std::filesystem::path put(const std::string& name, std::string_view bytes) {
  const auto folder = std::filesystem::temp_directory_path() / std::to_string(getpid());
  std::filesystem::create_directories(folder);
  std::ofstream(folder / name, std::ios::binary) << bytes;
  return folder / name;
}

}  // namespace kiln::fuzzing
