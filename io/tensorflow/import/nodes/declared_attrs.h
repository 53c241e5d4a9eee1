// What Kiln does with each attribute of the ops that it runs. See attr_check.h for the others.
//
// A registered op declares its attributes in its OpDef, as `attrs` and `ignored_attrs`. The table
// here has the rest: those of the ops that an import lifts, and a few that no op needs to read.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace kiln::io {

enum class AttrUse : std::uint8_t {
  kUndeclared,
  kRead,      // The op honours it, and its shape rule refuses a value that Kiln lacks.
  kNoEffect,  // Kiln's result is right whatever its value.
};

// Every one of `attrs` on every one of `ops`. Both are names with spaces between.
struct AttrDeclaration {
  std::string_view attrs;
  std::string_view ops;  // Empty for all ops.
  AttrUse use = AttrUse::kRead;
};

// An attribute that only gives the dtypes or the number of an op's inputs needs no declaration.
std::span<const AttrDeclaration> attr_declarations();

// Looks in the op's OpDef, and then in attr_declarations().
AttrUse use_of_attr(std::string_view op, std::string_view attr);

// The ops that an import turns into others, so that they run without being in the registry.
std::string_view lifted_ops();
bool is_lifted_op(std::string_view op);

}  // namespace kiln::io
