// TensorFlow has most distributions in several ops, which differ only in where their Philox key
// and counter come from. Here those ops share their functions, and OpDef::data tells them apart.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/random/stream.h"
#include "runtime/op/op.h"

namespace kiln {

enum class Seeding : std::uint8_t {
  kNode,        // The attributes "seed" and "seed2" start a stream in the session.
  kSeed,        // One input: two integers.
  kKeyCounter,  // Three inputs: a key, a counter and an algorithm.
  kVariable,    // Two inputs: the state of a tf.random.Generator, and an algorithm.
};

// The indices of a random op's inputs.
struct SamplerLayout {
  Seeding seeding = Seeding::kNode;
  int seed = 0;  // The first of the inputs that `seeding` describes.
  int shape = 0;
  int parameters = 0;  // The first of the distribution's own, which come last.
};

// A random op, without the attributes and traits that follow from its seeding.
struct SamplerDef {
  const char* name = nullptr;
  SamplerLayout layout{};
  std::vector<Param> inputs{};
  std::vector<const char*> attrs{};
  Attrs defaults{};
  InferFn infer = nullptr;
  PrepareFn prepare = nullptr;
  CostFn cost = nullptr;  // Null means about that of a normal number for each element.
  GradientRule gradient = kNoGradient;
};

void add_sampler(OpRegistry& registry, const SamplerDef& sampler);

// For signatures.
constexpr Param shape_input(const char* type_attr) {
  return input(type_attr, kIndices).at_plan_time();
}
inline constexpr Param kSeedInput = input("Tseed", kIndices);
inline constexpr Param kKeyInput = input(DType::kUInt64);  // Also the counter.
inline constexpr Param kStateInput = input(DType::kInt64).updated();

const SamplerLayout& layout_of(const OpDef& op);

// For shape rules: checks the shapes of the inputs that seed the op.
void check_seeding(const OpContext& context);
// The same, and then gives the value of the op's shape input.
Shape requested_shape(const OpContext& context);

BlockSource block_source(const PrepareContext& context);

}  // namespace kiln
