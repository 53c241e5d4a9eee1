// Where a node comes from. A store keeps each origin once, so the nodes of a leaking loop share
// one.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "kiln/location.h"

namespace kiln {

// What the program asked for, which decides the advice if it asks in a loop. Of a line that does
// several of these, the last in this list counts: a variable's initial value is part of making it.
enum class Intent : std::uint8_t {
  kSetting,      // A collection, the seed, a user's op: anything but nodes.
  kExpression,   // Any op that is not listed below.
  kEmbedValue,   // A constant made of the program's data, such as a fetched tensor.
  kAssignValue,  // An assignment of such data to a variable.
  kInitializer,
  kVariable,  // Or a layer.
  kGradient,  // Or an optimizer's update.
  kImport,
};

struct Origin {
  Location location;
  const std::string* source = nullptr;  // The file that the node was imported from, if any.
  Intent intent = Intent::kExpression;
  // The return addresses of the calls that were in progress, the innermost first. Empty for a line
  // of another language.
  std::vector<std::uintptr_t> stack{};

  bool operator==(const Origin& other) const {
    return location.file == other.location.file && location.line == other.location.line &&
           source == other.source && intent == other.intent && stack == other.stack;
  }
  template <class Hasher>
  friend Hasher AbslHashValue(Hasher hasher, const Origin& origin) {
    return Hasher::combine(std::move(hasher), origin.location.line, origin.source, origin.stack);
  }
};

}  // namespace kiln
