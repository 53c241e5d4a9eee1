#include "ops/common/chain_attr.h"

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <bit>

#include "runtime/base/check.h"
#include "runtime/op/key.h"

namespace kiln {
namespace {

// An op's name in lower case: "LeakyRelu" gives "leaky_relu", and "AddV2" gives "add".
std::string short_name(const char* type) {
  std::string name;
  for (const char letter : absl::StripPrefix(absl::StripSuffix(type, "V2"), "_")) {
    if (absl::ascii_isupper(letter) && !name.empty()) name += '_';
    name += absl::ascii_tolower(letter);
  }
  return name;
}

}  // namespace

void ChainAttr::append_key(std::string& key) const {
  kiln::append_key(key, std::ssize(types));
  for (const auto& [loop, arity, operands, parameter] : chain.steps()) {
    kiln::append_key(key, std::bit_cast<std::intptr_t>(loop));
    for (int k = 0; k < arity; ++k) kiln::append_key(key, operands[k]);
    if (parameter) kiln::append_key(key, std::bit_cast<std::uint32_t>(*parameter));
  }
  for (const char* type : types) kiln::append_key(key, std::string_view(type));
  kiln::append_key(key, std::ssize(inputs));
  for (const int input : inputs) kiln::append_key(key, input);
}

std::size_t ChainAttr::bytes() const {
  return sizeof(*this) + (types.size() * (sizeof(kernels::Chain::Step) + sizeof(const char*)));
}

std::string ChainAttr::describe() const { return describe_operations(types); }

std::string describe_operations(std::span<const char* const> types) {
  constexpr std::size_t kMostShown = 12;
  std::string text;
  for (std::size_t i = 0; i < std::min(types.size(), kMostShown); ++i) {
    text += cat(i == 0 ? "" : ",", short_name(types[i]));
  }
  if (types.size() > kMostShown) text += cat(",+", types.size() - kMostShown);
  return text;
}

}  // namespace kiln
