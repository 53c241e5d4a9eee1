// What `kiln inspect` finds. These point into their InspectedModel, which must outlive them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "bloat.h"
#include "inspected_model.h"
#include "kiln/needs.h"
#include "leaks.h"

namespace kiln::cli {

struct Heading {
  std::string path;
  std::string kind;
  Size size;
};

// A variable or a constant.
struct StoredTensor {
  const Node* node = nullptr;
  std::size_t bytes = 0;  // Of its value; 0 if its shape is not known.
};

struct NamedSignature {
  std::string name{};
  Signature signature{};
  std::optional<std::string> error{};  // Why it cannot be used, which leaves `signature` empty.
};

struct Summary {
  Heading heading;
  std::optional<std::string> checkpoint;
  Endpoints endpoints;
  std::vector<NamedSignature> signatures;
  std::vector<StoredTensor> variables;  // The largest first.
  std::vector<StoredTensor> largest_constants;
  std::vector<NamedSize> ops;
  std::vector<MissingOp> missing_ops;
  std::vector<Leak> leaks;
  std::vector<Family> families;
  std::int64_t copies = 1;
  std::vector<NamedSize> savers;
};

// What a later model has that an earlier one lacks.
struct Comparison {
  Heading before;
  Heading after;
  std::vector<NamedSize> names;  // Without their suffixes.
  std::vector<NamedSize> ops;
};

Summary summarize(const InspectedModel& inspected);
Comparison compare(const InspectedModel& before, const InspectedModel& after);

// The endpoints of the whole model, starting from its signatures' outputs if it has any.
Endpoints likely_endpoints(const Graph& graph, const Model& model);

void print_text(std::ostream& out, const Summary& summary);
void print_text(std::ostream& out, const Comparison& comparison);

}  // namespace kiln::cli
