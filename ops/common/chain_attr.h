// An attribute that holds a kernels::Chain: elementwise ops that a fused op has taken in.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "ops/kernels/chain.h"
#include "runtime/op/attrs.h"

namespace kiln {

struct ChainAttr : AttrObject {
  ChainAttr(std::vector<kernels::Chain::Step> steps, std::vector<const char*> types,
            std::vector<int> inputs)
      : chain(static_cast<int>(inputs.size()), std::move(steps)),
        types(std::move(types)),
        inputs(std::move(inputs)) {}

  void append_key(std::string& key) const override;
  std::size_t bytes() const override;
  std::string describe() const override;

  kernels::Chain chain;
  std::vector<const char*> types;  // The name of each step's op.
  std::vector<int> inputs;         // The fused op's input that each operand is.
};

// For example "mul,add,tanh". Of many ops, the first ones and the number of the rest.
std::string describe_operations(std::span<const char* const> types);

}  // namespace kiln
