// What an executable or a shared library says about its own code, read with libdw.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace kiln {

struct SourceFrame {
  std::string symbol;  // Mangled, if the file has that name; empty if it has none.
  std::string file;
  int line = 0;
};

// Whether Kiln was built with libdw. Without it, every frame is empty.
bool can_read_debug_info();

// For each address in the file, the functions that it is in, the innermost inlined one first. There
// is always at least one. Nothing stays open or allocated. libdw may use 300 KiB of stack.
std::vector<std::vector<SourceFrame>> read_source_frames(const std::string& path,
                                                         std::span<const std::uintptr_t> addresses);

}  // namespace kiln
