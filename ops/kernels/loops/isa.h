/// \file
/// The instruction sets that kernels are compiled for, and the choice among them.
///
/// A family of kernels is a header, a source file and a `kiln_add_kernels` line in CMakeLists.txt;
/// machine.h and machine.cc are the smallest example. The header declares a struct of function
/// pointers and says `KILN_DECLARE_KERNELS(Table)`. The source file is compiled once for each
/// instruction set, inside `namespace kiln::kernels::KILN_ISA_NAMESPACE`, and defines `kTable`.
/// An op then calls `kernels::table<Table>().function(...)`.
///
/// The linker keeps one copy of each inline function, possibly one with instructions that the
/// machine lacks. So a kernel's source passes only pointers and plain structs, and uses no
/// container, exception or dynamic initializer. The test `kernel_symbols` enforces this.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace kiln::kernels {

/// An instruction set. The baseline is SSE2 or NEON; the others exist on x86-64 only.
enum class Isa : uint8_t { kBaseline, kAvx2, kAvx512 };

/// "baseline", "avx2" or "avx512".
std::string_view isa_name(Isa isa);

/// The instruction sets that this machine can run, the baseline first and the widest last.
std::vector<Isa> supported_isas();

/// The member of `supported` that `request` names, or its last member if `request` is empty.
/// Throws InvalidArgumentError for any other request.
Isa choose_isa(std::string_view request, const std::vector<Isa>& supported);

/// The instruction set in use: the widest, or the one that the environment variable KILN_ISA names.
/// It is chosen once. Every call throws InvalidArgumentError while KILN_ISA has a bad value.
Isa active_isa();

/// Selects the overload of `table_of` that KILN_DECLARE_KERNELS made for `Table`.
template <typename Table>
struct TableTag {};

/// A family's kernels for `isa`, which the machine must support.
template <typename Table>
const Table& table(Isa isa) {
  return table_of(TableTag<Table>{}, isa);
}

/// A family's kernels for the instruction set in use.
template <typename Table>
const Table& table() {
  return table<Table>(active_isa());
}

}  // namespace kiln::kernels

#if defined(__x86_64__)
#define KILN_PICK_KERNELS(isa, name) \
  ((isa) == Isa::kAvx512 ? avx512::name : (isa) == Isa::kAvx2 ? avx2::name : baseline::name)
#else
#define KILN_PICK_KERNELS(isa, name) baseline::name
#endif

/// Declares each copy's constant `k<Table>`. Use it in namespace kiln::kernels, with no semicolon.
#define KILN_DECLARE_KERNELS(Table)                                                 \
  namespace baseline {                                                              \
  extern const Table k##Table;                                                      \
  }                                                                                 \
  namespace avx2 {                                                                  \
  extern const Table k##Table;                                                      \
  }                                                                                 \
  namespace avx512 {                                                                \
  extern const Table k##Table;                                                      \
  }                                                                                 \
  inline const Table& table_of(TableTag<Table> /*tag*/, [[maybe_unused]] Isa isa) { \
    return KILN_PICK_KERNELS(isa, k##Table);                                        \
  }
