/// \file
/// Runs a suite of tests once for each instruction set that the machine has.
#pragma once

#include <gtest/gtest.h>

#include <string>

#include "ops/kernels/isa.h"

namespace kiln::kernels {

/// The fixture of such a suite: `using PoolTest = EachIsa; KILN_TEST_EACH_ISA(PoolTest);`, and then
/// `TEST_P(PoolTest, ...)` calls `table<PoolKernels>(GetParam())`.
using EachIsa = testing::TestWithParam<Isa>;

/// Names a test after its instruction set.
inline std::string isa_test_name(const testing::TestParamInfo<Isa>& info) {
  return std::string(isa_name(info.param));
}

}  // namespace kiln::kernels

#define KILN_TEST_EACH_ISA(Suite)                                                             \
  INSTANTIATE_TEST_SUITE_P(Isas, Suite, testing::ValuesIn(::kiln::kernels::supported_isas()), \
                           ::kiln::kernels::isa_test_name)
