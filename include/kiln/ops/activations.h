/// \file
/// What follows a layer's product: a bias and an activation. sigmoid() and tanh() are in
/// kiln/ops/math.h, which this header includes.
#pragma once

#include <string>

#include "kiln/operand.h"
#include "kiln/ops/math.h"
#include "kiln/ops/window.h"

#pragma GCC visibility push(default)

namespace kiln::ops {

/// The options of bias_add().
struct BiasAddOptions {
  DataFormat data_format = DataFormat::kNHWC;  ///< Whether channels are the last axis, or axis 1.
  std::string name{};                          ///< The node's name.
};

/// `value` plus the vector `bias`, which has one element for each channel.
Output bias_add(const Operand& value, const Operand& bias, const BiasAddOptions& options = {},
                Location where = Location::here());

/// max(x, 0), for any numbers. NaN stays NaN, here and in all activations.
Output relu(const Operand& features, const OpOptions& options = {},
            Location where = Location::here());
/// min(max(x, 0), 6), for any numbers.
Output relu6(const Operand& features, const OpOptions& options = {},
             Location where = Location::here());

/// The options of leaky_relu().
struct LeakyReluOptions {
  float alpha = 0.2F;  ///< The slope below zero.
  std::string name{};  ///< The node's name.
};

/// x above zero, and alpha * x elsewhere.
Output leaky_relu(const Operand& features, const LeakyReluOptions& options = {},
                  Location where = Location::here());

/// x above zero, and exp(x) - 1 elsewhere.
Output elu(const Operand& features, const OpOptions& options = {},
           Location where = Location::here());
/// 1.0507 * x above zero, and 1.7581 * (exp(x) - 1) elsewhere: the self-normalizing elu().
Output selu(const Operand& features, const OpOptions& options = {},
            Location where = Location::here());
/// log(1 + exp(x)), without overflow.
Output softplus(const Operand& features, const OpOptions& options = {},
                Location where = Location::here());
/// x / (1 + |x|).
Output softsign(const Operand& features, const OpOptions& options = {},
                Location where = Location::here());
/// log(sigmoid(x)), without underflow.
Output log_sigmoid(const Operand& features, const OpOptions& options = {},
                   Location where = Location::here());
/// x * sigmoid(x), also known as SiLU.
Output swish(const Operand& features, const OpOptions& options = {},
             Location where = Location::here());

/// The options of gelu().
struct GeluOptions {
  bool approximate = false;  ///< Uses the formula with tanh, as BERT and GPT-2 do.
  std::string name{};        ///< The result's name.
};

/// x times the probability that a standard normal number is below x.
Output gelu(const Operand& features, const GeluOptions& options = {},
            Location where = Location::here());

}  // namespace kiln::ops

#pragma GCC visibility pop
