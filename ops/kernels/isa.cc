#include "ops/kernels/isa.h"

#include <cstdlib>
#include <string>

#include "kiln/error.h"

namespace kiln::kernels {

std::string_view isa_name(Isa isa) {
  switch (isa) {
    case Isa::kAvx2:
      return "avx2";
    case Isa::kAvx512:
      return "avx512";
    case Isa::kBaseline:
      break;
  }
  return "baseline";
}

std::vector<Isa> supported_isas() {
  std::vector<Isa> isas = {Isa::kBaseline};
#if defined(__x86_64__)
  __builtin_cpu_init();  // We may be called from a static initializer.
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return isas;
  isas.push_back(Isa::kAvx2);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl")) {
    isas.push_back(Isa::kAvx512);
  }
#endif
  return isas;
}

Isa choose_isa(std::string_view request, const std::vector<Isa>& supported) {
  if (request.empty()) return supported.back();
  std::string names;
  for (const Isa isa : supported) {
    if (request == isa_name(isa)) return isa;
    names.append(names.empty() ? "" : ", ").append(isa_name(isa));
  }
  throw InvalidArgumentError("KILN_ISA is '" + std::string(request) +
                             "', which is not an instruction set of this machine. Unset it, or "
                             "choose one of: " +
                             names + ".");
}

Isa active_isa() {
  static const Isa kActive = [] {
    const char* request = std::getenv("KILN_ISA");  // NOLINT(concurrency-mt-unsafe)
    return choose_isa(request != nullptr ? request : "", supported_isas());
  }();
  return kActive;
}

}  // namespace kiln::kernels
