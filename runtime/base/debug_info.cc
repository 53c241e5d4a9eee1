#include "runtime/base/debug_info.h"

#ifdef KILN_HAS_LIBDW
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#endif

#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>
#include <set>

namespace kiln {

#ifdef KILN_HAS_LIBDW
namespace {

using Addresses = std::set<Dwarf_Addr>;

// Finds the item whose range of addresses holds one of the `wanted`. The ranges do not overlap.
// It keeps no other item: for a large program, a table of them all would take most of the time.
template <class Item>
class AddressRanges {
 public:
  explicit AddressRanges(const Addresses& wanted) : wanted_(&wanted) {}

  void add(Dwarf_Addr begin, Dwarf_Addr end, const Item& item) {
    if (begin == 0) return;  // The linker leaves the code that it discarded there.
    const auto next = wanted_->lower_bound(begin);
    if (next != wanted_->end() && *next < end) by_end_.try_emplace(end, begin, item);
  }
  Item* find(Dwarf_Addr address) {
    const auto next = by_end_.upper_bound(address);
    return next != by_end_.end() && next->second.first <= address ? &next->second.second : nullptr;
  }

 private:
  const Addresses* wanted_;
  std::map<Dwarf_Addr, std::pair<Dwarf_Addr, Item>> by_end_;
};

void add_ranges_of(Dwarf_Die& entry, AddressRanges<Dwarf_Die>& ranges) {
  Dwarf_Addr base = 0;
  Dwarf_Addr begin = 0;
  Dwarf_Addr end = 0;
  for (std::ptrdiff_t at = 0; (at = dwarf_ranges(&entry, at, &base, &begin, &end)) > 0;) {
    ranges.add(begin, end, entry);
  }
}

AddressRanges<Dwarf_Die> functions_in(Dwarf_Die& unit, const Addresses& wanted) {
  struct Search {
    AddressRanges<Dwarf_Die> functions;
    bool out_of_memory = false;
  } search{AddressRanges<Dwarf_Die>(wanted)};
  const auto add = [](Dwarf_Die* function, void* argument) -> int {
    auto& found = *static_cast<Search*>(argument);
    try {
      add_ranges_of(*function, found.functions);
    } catch (const std::bad_alloc&) {  // It must not pass through libdw, which is C.
      found.out_of_memory = true;
    }
    return found.out_of_memory ? DWARF_CB_ABORT : DWARF_CB_OK;
  };
  dwarf_getfuncs(&unit, add, &search, 0);
  if (search.out_of_memory) throw std::bad_alloc();
  return std::move(search.functions);
}

std::string symbol_of(Dwarf_Die& function) {
  for (const unsigned kind : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
    Dwarf_Attribute attribute;
    if (const char* name = dwarf_formstring(dwarf_attr_integrate(&function, kind, &attribute))) {
      return name;
    }
  }
  return {};
}

// One file may be spelled in several ways, some of them relative to the compiler's folder.
std::string whole_path(const char* file, Dwarf_Die& unit) {
  Dwarf_Attribute attribute;
  const char* folder = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
  const bool is_known = folder != nullptr && folder[0] == '/';  // A build may have mapped it away.
  return (std::filesystem::path(is_known ? folder : "") / file).lexically_normal();
}

// The place from which a function was inlined.
SourceFrame call_of(Dwarf_Die& inlined, Dwarf_Die& unit) {
  Dwarf_Attribute attribute;
  Dwarf_Word file = 0;
  Dwarf_Word line = 0;
  Dwarf_Files* files = nullptr;
  if (dwarf_formudata(dwarf_attr(&inlined, DW_AT_call_file, &attribute), &file) != 0 ||
      dwarf_formudata(dwarf_attr(&inlined, DW_AT_call_line, &attribute), &line) != 0 ||
      dwarf_getsrcfiles(&unit, &files, nullptr) != 0) {
    return {};
  }
  const char* path = dwarf_filesrc(files, file, nullptr, nullptr);
  if (path == nullptr) return {};
  return {{}, whole_path(path, unit), static_cast<int>(line)};
}

// Moves to the block or the inlined call within `scope` that holds the address, if there is one.
bool enter_scope_at(Dwarf_Die& scope, Dwarf_Addr address) {
  Dwarf_Die child;
  for (int end = dwarf_child(&scope, &child); end == 0; end = dwarf_siblingof(&child, &child)) {
    if (dwarf_haspc(&child, address) > 0) {
      scope = child;
      return true;
    }
  }
  return false;
}

// libdw's own searches by address need .debug_aranges, which Clang does not write, and do not look
// inside namespaces, where Clang puts functions. So this keeps its own tables.
class CodeFile {
 public:
  // frames_at() may be asked only for the `wanted` addresses.
  CodeFile(const std::string& path, Addresses wanted) : wanted_(std::move(wanted)) {
    // The standard search for separate debug files would also ask servers on the network.
    static constexpr Dwfl_Callbacks kLocalFilesOnly{nullptr, dwfl_build_id_find_debuginfo, nullptr,
                                                    nullptr};
    session_.reset(dwfl_begin(&kLocalFilesOnly));
    if (!session_) return;
    Dwfl_Module* module = dwfl_report_elf(session_.get(), "", path.c_str(), -1, 0, true);
    dwfl_report_end(session_.get(), nullptr, nullptr);
    if (module == nullptr) return;
    list_symbols(module);
    Dwarf* dwarf = dwfl_module_getdwarf(module, &bias_);
    for (const Dwarf_Addr address : wanted_) wanted_in_dwarf_.insert(address - bias_);
    Dwarf_Die unit;
    for (Dwarf_CU* at = nullptr;
         dwarf_get_units(dwarf, at, &at, nullptr, nullptr, &unit, nullptr) == 0;) {
      add_ranges_of(unit, units_);
    }
  }

  std::vector<SourceFrame> frames_at(Dwarf_Addr address) {
    std::vector<SourceFrame> frames(1);  // The outermost first, until the end.
    if (Dwarf_Die* unit = units_.find(address - bias_)) add_lines(*unit, address - bias_, frames);
    // GCC's debug information has no qualified name for a local function, but the symbol does.
    if (const char** symbol = symbols_.find(address)) frames.front().symbol = *symbol;
    std::reverse(frames.begin(), frames.end());
    return frames;
  }

 private:
  void list_symbols(Dwfl_Module* module) {
    const int count = dwfl_module_getsymtab(module);
    for (int i = 0; i < count; ++i) {
      GElf_Sym symbol;
      GElf_Addr address = 0;
      const char* name =
          dwfl_module_getsym_info(module, i, &symbol, &address, nullptr, nullptr, nullptr);
      if (name != nullptr && GELF_ST_TYPE(symbol.st_info) == STT_FUNC) {
        symbols_.add(address, address + symbol.st_size, name);
      }
    }
  }

  void add_lines(Dwarf_Die& unit, Dwarf_Addr address, std::vector<SourceFrame>& frames) {
    // With -gsplit-dwarf the functions are in a file of their own.
    Dwarf_Die split{};
    dwarf_cu_info(unit.cu, nullptr, nullptr, nullptr, &split, nullptr, nullptr, nullptr);
    const auto [functions, is_new] = functions_.try_emplace(unit.cu, wanted_in_dwarf_);
    if (is_new)
      functions->second = functions_in(split.addr != nullptr ? split : unit, wanted_in_dwarf_);
    if (const Dwarf_Die* function = functions->second.find(address)) {
      Dwarf_Die scope = *function;
      frames.back().symbol = symbol_of(scope);
      while (enter_scope_at(scope, address)) {
        if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine) continue;
        SourceFrame call = call_of(scope, unit);
        call.symbol = std::move(frames.back().symbol);
        frames.back() = std::move(call);
        frames.push_back({symbol_of(scope), {}, 0});
      }
    }
    Dwarf_Line* line = dwarf_getsrc_die(&unit, address);
    if (const char* file = dwarf_linesrc(line, nullptr, nullptr)) {
      frames.back().file = whole_path(file, unit);
      dwarf_lineno(line, &frames.back().line);
    }
  }

  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_{nullptr, dwfl_end};
  Dwarf_Addr bias_ = 0;  // From the debug information's addresses to the file's.
  Addresses wanted_;
  Addresses wanted_in_dwarf_;
  AddressRanges<const char*> symbols_{wanted_};
  AddressRanges<Dwarf_Die> units_{wanted_in_dwarf_};
  std::map<const Dwarf_CU*, AddressRanges<Dwarf_Die>> functions_;
};

}  // namespace

bool can_read_debug_info() { return true; }

std::vector<std::vector<SourceFrame>> read_source_frames(
    const std::string& path, std::span<const std::uintptr_t> addresses) {
  CodeFile file(path, {addresses.begin(), addresses.end()});
  std::vector<std::vector<SourceFrame>> frames;
  frames.reserve(addresses.size());
  for (const std::uintptr_t address : addresses) frames.push_back(file.frames_at(address));
  return frames;
}

#else

bool can_read_debug_info() { return false; }

std::vector<std::vector<SourceFrame>> read_source_frames(
    const std::string& /*path*/, std::span<const std::uintptr_t> addresses) {
  return {addresses.size(), std::vector<SourceFrame>(1)};
}

#endif

}  // namespace kiln
