/// \file
/// The instruction sets that the loops are compiled for, and how a family of loops is declared.
///
/// Every source file in this folder is compiled once for each instruction set. The code that calls
/// the loops, in ops/kernels and in the ops, is compiled once. A family of loops is a header and a
/// source file here, which the build finds by itself; machine.h and machine.cc are the smallest.
///
/// 1. The header declares a struct of function pointers, say `Table`, and then says
///    `KILN_DECLARE_KERNELS(Table)`. Any code may include it.
/// 2. The source file defines the constant `kTable` in `kiln::kernels::KILN_ISA_NAMESPACE`, which
///    is another namespace in each compilation. Only such files may include packet.h.
/// 3. An op includes ops/kernels/isa.h, and calls `kernels::table<Table>().function(...)`.
///
/// The linker keeps one copy of each inline function, possibly one with instructions that the
/// machine lacks. So a source file here passes only pointers and plain structs, and uses no
/// container, exception or dynamic initializer. The tests `kernel_symbols_*` enforce this.
#pragma once

#include <cstdint>

namespace kiln::kernels {

/// An instruction set. The baseline is SSE2 or NEON; the others exist on x86-64 only.
enum class Isa : uint8_t { kBaseline, kAvx2, kAvx512 };

/// Selects the overload of `table_of` that KILN_DECLARE_KERNELS made for `Table`.
template <typename Table>
struct TableTag {};

/// A family's kernels for `isa`, which the machine must support.
template <typename Table>
const Table& table(Isa isa) {
  return table_of(TableTag<Table>{}, isa);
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
