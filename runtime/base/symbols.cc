#include "runtime/base/symbols.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>
#include <cxxabi.h>
#include <link.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <limits>
#include <map>

#include "runtime/base/debug_info.h"
#include "runtime/base/fork.h"
#include "runtime/base/function_ref.h"
#include "runtime/base/hash_table.h"
#include "runtime/base/stack.h"

namespace kiln {
namespace {

constexpr const char* kOwnExecutable = "/proc/self/exe";
// For libdw and the demangler, which both keep large tables on the stack.
constexpr std::size_t kStackForSymbols = std::size_t{1} << 20;
// Their debug information is large, and no caller of the user's is in it.
constexpr std::array<std::string_view, 7> kSystemLibraries = {
    "libc.so",     "libpthread.so", "libstdc++.so", "libc++.so",
    "libgcc_s.so", "libtbb.so",     "ld-linux"};

// The loaded file that an address is in.
struct LoadedFile {
  std::uintptr_t address = 0;
  const char* path = nullptr;  // Empty for the executable; null if there is no such file.
  std::uintptr_t base = 0;
};

LoadedFile file_at(std::uintptr_t address) {
  LoadedFile found{.address = address};
  const auto search = [](dl_phdr_info* file, std::size_t /*size*/, void* argument) {
    auto& wanted = *static_cast<LoadedFile*>(argument);
    for (const auto& segment : std::span(file->dlpi_phdr, file->dlpi_phnum)) {
      const std::uintptr_t begin = file->dlpi_addr + segment.p_vaddr;
      if (segment.p_type != PT_LOAD || wanted.address - begin >= segment.p_memsz) continue;
      wanted.path = file->dlpi_name;
      wanted.base = file->dlpi_addr;
      return 1;
    }
    return 0;
  };
  dl_iterate_phdr(search, &found);
  return found;
}

std::uint64_t libraries_unloaded() {
  std::uint64_t count = 0;
  const auto read = [](dl_phdr_info* file, std::size_t /*size*/, void* argument) {
    *static_cast<std::uint64_t*>(argument) = file->dlpi_subs;
    return 1;
  };
  dl_iterate_phdr(read, &count);
  return count;
}

bool is_system_library(std::string_view path) {
  return std::ranges::any_of(kSystemLibraries, [name = without_folders(path)](auto prefix) {
    return name.starts_with(prefix);
  });
}

// Runs `work` here if the stack is known to have room, and else on a thread of its own. If that
// cannot start, `work` is not run.
void run_on_large_stack(FunctionRef<void()> work) {
  const std::size_t spare = spare_stack();
  if (spare >= kStackForSymbols && spare != std::numeric_limits<std::size_t>::max()) return work();
  struct Job {
    FunctionRef<void()> work;
    std::exception_ptr error;
  } job{work, nullptr};
  const auto run = [](void* argument) -> void* {
    auto& given = *static_cast<Job*>(argument);
    try {
      given.work();
    } catch (...) {
      given.error = std::current_exception();
    }
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 2 * kStackForSymbols);
  pthread_t thread{};
  if (pthread_create(&thread, &attributes, run, &job) == 0) pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  if (job.error) std::rethrow_exception(job.error);
}

using CallsByAddress = HashMap<std::uintptr_t, std::vector<Caller>>;

// `offsets` are those of calls in the file at `path`, which is loaded at `base`.
void read_calls(const std::string& path, std::uintptr_t base,
                const std::vector<std::uintptr_t>& offsets, CallsByAddress& known) {
  std::error_code ignored;
  const std::string module =
      path.empty() ? std::filesystem::read_symlink(kOwnExecutable, ignored).string() : path;
  const auto frames = read_source_frames(path.empty() ? kOwnExecutable : path, offsets);
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    std::vector<Caller> calls;
    for (const SourceFrame& frame : frames[i]) {
      calls.push_back(
          {frame.file, frame.line, short_function_name(frame.symbol), module, offsets[i]});
    }
    known[base + offsets[i] + 1] = std::move(calls);
  }
}

class CallTable {
 public:
  std::vector<std::vector<Caller>> look_up(std::span<const std::uintptr_t> addresses) {
    const MutexLock lock(mutex_);
    // Another library may be loaded in the place of one that is gone.
    const std::uint64_t unloaded = libraries_unloaded();
    if (std::exchange(unloaded_, unloaded) != unloaded) known_.clear();
    read_missing(addresses, known_);
    std::vector<std::vector<Caller>> calls;
    calls.reserve(addresses.size());
    for (const std::uintptr_t address : addresses) {
      const auto found = known_.find(address);
      calls.push_back(found != known_.end() ? found->second : std::vector<Caller>());
    }
    return calls;
  }

 private:
  static void read_missing(std::span<const std::uintptr_t> addresses, CallsByAddress& known) {
    std::map<std::pair<std::string, std::uintptr_t>, std::vector<std::uintptr_t>> by_file;
    for (const std::uintptr_t address : addresses) {
      if (known.contains(address)) continue;
      // A return address is after its call, and may belong to the next line.
      const LoadedFile file = file_at(address - 1);
      if (file.path == nullptr || is_system_library(file.path)) {
        known.try_emplace(address);
      } else {
        by_file[{file.path, file.base}].push_back(file.address - file.base);
      }
    }
    if (by_file.empty()) return;
    run_on_large_stack([&] {
      for (const auto& [file, offsets] : by_file)
        read_calls(file.first, file.second, offsets, known);
    });
  }

  TableMutex mutex_;  // A fork waits for it, and so never finds the loader's own lock held here.
  std::uint64_t unloaded_ ABSL_GUARDED_BY(mutex_) = 0;
  CallsByAddress known_ ABSL_GUARDED_BY(mutex_);
};

// It is never destroyed, since a graph may be used while the program ends.
CallTable& call_table() {
  static auto* const kTable = new CallTable;
  return *kTable;
}

// Made as the program starts, so that no fork can find it half made.
[[maybe_unused]] const CallTable& early_call_table = call_table();

// The length of the "operator()", "operator<<" or the like that begins `text`; else 0.
std::size_t operator_length(std::string_view text) {
  constexpr std::string_view kKeyword = "operator";
  if (!text.starts_with(kKeyword)) return 0;
  const std::string_view sign = text.substr(kKeyword.size());
  if (sign.starts_with("()") || sign.starts_with("[]")) return kKeyword.size() + 2;
  return std::min(text.size(), text.find_first_not_of("<>=-", kKeyword.size()));
}

}  // namespace

std::vector<std::vector<Caller>> look_up_calls(std::span<const std::uintptr_t> addresses) {
  return call_table().look_up(addresses);
}

std::string short_function_name(const std::string& symbol) {
  // Without the prefix, a C function named "f" would be taken for the type float.
  const std::unique_ptr<char, void (*)(void*)> demangled(
      symbol.starts_with("_Z") ? abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr)
                               : nullptr,
      std::free);
  const std::string whole = absl::StrReplaceAll(
      demangled ? demangled.get() : symbol.substr(0, symbol.find('.')),  // Such as "main.cold".
      {{"(anonymous namespace)::", ""}, {") const", ")"}, {") &&", ")"}, {") &", ")"}});
  std::string name;
  int depth = 0;
  for (std::size_t i = 0; i < whole.size(); ++i) {
    const char letter = whole[i];
    if (const std::size_t length = operator_length(std::string_view(whole).substr(i))) {
      if (depth == 0) name += whole.substr(i, length);
      i += length - 1;
    } else if (letter == '<' || letter == '(' || letter == '[') {
      ++depth;
    } else if (letter == '>' || letter == ')' || letter == ']') {
      --depth;
    } else if (depth == 0) {
      // What stands before a space is the return type.
      if (name.ends_with(' ') && !name.ends_with("operator ")) {
        name.clear();
      }
      name += letter;
    }
  }
  return std::string(absl::StripAsciiWhitespace(name));
}

}  // namespace kiln
