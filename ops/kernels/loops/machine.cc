#include "ops/kernels/loops/machine.h"

#include "ops/kernels/loops/packet.h"

namespace kiln::kernels::KILN_ISA_NAMESPACE {
namespace {

double multiply_add_at_peak(int32_t rounds) {
  constexpr int kChains = 12;  // Enough to hide the latency of two or three units.
  volatile float opaque = 1.0F;
  const Packet one = broadcast(opaque);
  Packet chains[kChains];
  for (Packet& chain : chains) chain = broadcast(opaque);
  for (int32_t round = 0; round < rounds; ++round) {
    for (Packet& chain : chains) chain = mul_add(chain, one, one);
  }
  for (const Packet& chain : chains) opaque = sum_lanes(chain);
  return 2.0 * kChains * kLanes * rounds;
}

}  // namespace

constinit const MachineKernels kMachineKernels = {multiply_add_at_peak};

}  // namespace kiln::kernels::KILN_ISA_NAMESPACE
