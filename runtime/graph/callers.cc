#include "runtime/graph/callers.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string_view>

#include "runtime/base/check.h"
#include "runtime/base/debug_info.h"
#include "runtime/base/symbols.h"

namespace kiln {
namespace {

constexpr std::size_t kCallersPrinted = 10;

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](auto prefix) { return text.starts_with(prefix); });
}

bool has_part(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Whether it is where the system, a test framework or an interpreter enters the user's code.
bool starts_the_program(const Caller& call) {
  return starts_with_any(call.function, {"__libc_start", "start_thread", "testing::Test::Run",
                                         "testing::internal::Handle"}) ||
         starts_with_any(without_folders(call.module), {"python3", "libpython3"});
}

bool is_in_standard_library(const Caller& call) {
  if (call.file.find("/c++/", call.file.find("/include/")) != std::string::npos) return true;
  // The last three are in the executable if it was linked statically, or with a sanitizer.
  return starts_with_any(call.function,
                         {"std::", "__gnu_cxx::", "__gthread_", "execute_native_thread_routine",
                          "asan_thread_start", "__tsan_"});
}

// The folder of Kiln's sources, from a stack's first call, which is always in runtime/graph. None
// if Kiln has no debug information.
std::optional<std::string> source_root(const std::vector<Caller>& calls) {
  if (calls.empty()) return std::nullopt;
  const std::size_t end = calls.front().file.rfind("runtime/graph/");
  if (end == std::string::npos) return std::nullopt;
  return calls.front().file.substr(0, end);
}

// A file decides if there is one, since a program may put its own code in Kiln's namespace.
bool is_in_kiln(const Caller& call, const std::optional<std::string>& root) {
  if (starts_with_any(without_folders(call.module), {"libkiln.so", "libkiln_c.so"})) return true;
  if (call.file.empty()) return call.function.starts_with("kiln::");
  if (has_part(call.file, "include/kiln/")) return true;
  return root && call.file.starts_with(*root) &&
         starts_with_any(std::string_view(call.file).substr(root->size()),
                         {"runtime/", "ops/", "io/"});
}

// Without debug information, a lambda may show only as the function that it was inlined into.
bool may_hold_a_lambda(const Caller& call) {
  return call.file.empty() &&
         (call.function.ends_with("::_M_invoke") || call.function.ends_with("::_M_run"));
}

bool is_same_place(const Caller& a, const Caller& b) {
  return a.line > 0 ? a.line == b.line && a.file == b.file
                    : b.line == 0 && a.offset == b.offset && a.module == b.module;
}

// Keeps the user's calls, of all that were in progress.
std::vector<Caller> users_calls(std::vector<Caller> calls) {
  const std::optional<std::string> root = source_root(calls);
  std::vector<Caller> kept;
  for (Caller& call : calls) {
    if (starts_the_program(call)) break;
    if (is_in_kiln(call, root)) continue;
    if (is_in_standard_library(call) && !(kept.empty() && may_hold_a_lambda(call))) continue;
    const bool is_outermost = call.function == "main";
    // A recursion is one path, however deep it goes.
    if (std::ranges::none_of(kept,
                             [&](const Caller& other) { return is_same_place(call, other); })) {
      kept.push_back(std::move(call));
    }
    if (is_outermost) break;
  }
  return kept;
}

CallPath path_to(Location line, std::vector<Caller> calls) {
  if (calls.empty()) return {};
  // A wrapper that passes its caller's Location on is not part of the path.
  auto own = std::ranges::find_if(calls, [&](const Caller& call) {
    return call.line == line.line && without_folders(call.file) == without_folders(line.file);
  });
  if (own == calls.end()) own = calls.begin();
  return {.call = *own, .callers = {own + 1, calls.end()}};
}

}  // namespace

std::string Caller::to_string() const {
  if (line > 0) {
    return printable(
        cat(without_folders(file), ":", line, function.empty() ? "" : " in ", function));
  }
  const std::string place = cat(without_folders(module), "+0x", absl::StrCat(absl::Hex(offset)));
  return printable(function.empty() ? place : cat(function, " (", place, ")"));
}

bool is_native(Location line) {
  const std::string_view file = line.file;
  const std::size_t dot = file.rfind('.');
  if (dot == std::string_view::npos) return false;
  // The last is for code that was taken from a page, with a #line directive.
  constexpr std::string_view kEndings[] = {"cc",  "cpp", "h",   "c",   "hpp",  "cxx", "c++", "C",
                                           "cp",  "hh",  "hxx", "h++", "H",    "inc", "inl", "ipp",
                                           "tcc", "tpp", "cu",  "cuh", "cppm", "ixx", "mm",  "md"};
  return std::ranges::find(kEndings, file.substr(dot + 1)) != std::end(kEndings);
}

std::vector<CallPath> paths_of(std::span<const Origin* const> origins) {
  std::vector<std::uintptr_t> addresses;
  for (const Origin* origin : origins) {
    addresses.insert(addresses.end(), origin->stack.begin(), origin->stack.end());
  }
  std::ranges::sort(addresses);
  addresses.erase(std::unique(addresses.begin(), addresses.end()), addresses.end());
  const std::vector<std::vector<Caller>> calls_at = look_up_calls(addresses);

  std::vector<CallPath> paths;
  paths.reserve(origins.size());
  for (const Origin* origin : origins) {
    std::vector<Caller> calls;
    for (const std::uintptr_t address : origin->stack) {
      const auto& found =
          calls_at[std::ranges::lower_bound(addresses, address) - addresses.begin()];
      calls.insert(calls.end(), found.begin(), found.end());
    }
    paths.push_back(path_to(origin->location, users_calls(std::move(calls))));
  }
  return paths;
}

std::string key_of(const CallPath& path) {
  std::string key;
  for (const Caller& call : path.callers) {
    key += call.line > 0 ? cat(call.file, ":", call.line, "\n")
                         : cat(call.module, "+", call.offset, "\n");
  }
  return key;
}

std::string describe_callers(const CallPath& path, const std::string& indent) {
  std::string text;
  for (std::size_t i = 0; i < std::min(path.callers.size(), kCallersPrinted); ++i) {
    text +=
        cat(i == 0 ? "called from " : cat("\n", indent, "  from "), path.callers[i].to_string());
  }
  if (path.callers.size() > kCallersPrinted) {
    text += cat("\n", indent, "  and ", path.callers.size() - kCallersPrinted, " more");
  }
  return text;
}

std::string how_to_get_lines(const CallPath& path) {
  if (path.call.module.empty()) return {};
  if (!can_read_debug_info()) {
    return "Kiln was built without libdw, so it lists addresses, its own among them. Compile with "
           "-g, and give them to addr2line.";
  }
  const auto lacks_file = [](const Caller& call) { return call.file.empty(); };
  const auto caller = std::ranges::find_if(path.callers, lacks_file);
  if (!lacks_file(path.call) && caller == path.callers.end()) return {};
  const Caller& bare = lacks_file(path.call) ? path.call : *caller;
  const std::string module = printable(without_folders(bare.module));
  if (path.call.function.empty()) {
    return cat(module,
               " has no symbols, so Kiln's own calls may be listed too. To see the callers' lines, "
               "compile with -g and do not strip it.");
  }
  return cat("To see the callers' lines, compile with -g: there is no debug information for ",
             may_hold_a_lambda(bare) ? module : bare.to_string(), ".");
}

}  // namespace kiln
