#include "ops/kernels/isa.h"

#include <gmock/gmock.h>

#include "kiln/error.h"
#include "ops/kernels/loops/machine.h"
#include "ops/kernels/loops/tile.h"
#include "tests/ops/kernels/each_isa.h"

namespace kiln::kernels {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(ChooseIsa, TakesTheWidestUnlessAsked) {
  const std::vector<Isa> machine = {Isa::kBaseline, Isa::kAvx2, Isa::kAvx512};
  EXPECT_EQ(choose_isa("", machine), Isa::kAvx512);
  EXPECT_EQ(choose_isa("avx2", machine), Isa::kAvx2);
  EXPECT_EQ(choose_isa("baseline", machine), Isa::kBaseline);
}

TEST(ChooseIsa, RefusesWhatTheMachineLacksAndListsWhatItHas) {
  const std::vector<Isa> machine = {Isa::kBaseline, Isa::kAvx2};
  for (const char* request : {"avx512", "sse9"}) {
    EXPECT_THAT([&] { choose_isa(request, machine); },
                ThrowsMessage<InvalidArgumentError>(
                    AllOf(HasSubstr("KILN_ISA"), HasSubstr(request), HasSubstr("baseline, avx2"))));
  }
}

using MachineTest = EachIsa;
KILN_TEST_EACH_ISA(MachineTest);

TEST_P(MachineTest, EachCopyHasItsOwnVectorWidth) {
  EXPECT_EQ(table<TileKernels>(GetParam()).lanes, 4 << static_cast<int>(GetParam()));
  EXPECT_GT(table<MachineKernels>(GetParam()).multiply_add_at_peak(10), 0);
}

}  // namespace
}  // namespace kiln::kernels
