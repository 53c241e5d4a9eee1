#include "runtime/plan/writes_seen.h"

#include <algorithm>
#include <array>

namespace kiln {
namespace {

constexpr int kFanOut = 4;

}  // namespace

// Variable 0 is at the root. Any other, v, is variable (v - 1) / kFanOut of child (v - 1) %
// kFanOut, so these functions recurse only logarithmically deep.
struct WritesSeen::Branch {
  using Pointer = std::shared_ptr<const Branch>;

  static Pointer with(const Pointer& old, int variable, int version) {
    auto branch = old ? std::make_shared<Branch>(*old) : std::make_shared<Branch>();
    if (variable == 0) {
      branch->version = version;
    } else {
      Pointer& child = branch->children[(variable - 1) % kFanOut];
      child = with(child, (variable - 1) / kFanOut, version);
    }
    return branch;
  }

  static Pointer merge(const Pointer& a, const Pointer& b) {
    if (!a || !b || a == b) return a ? a : b;
    Branch merged{std::max(a->version, b->version), {}};
    std::ranges::transform(a->children, b->children, merged.children.begin(), merge);
    return merged == *a ? a : merged == *b ? b : std::make_shared<Branch>(std::move(merged));
  }

  bool operator==(const Branch& other) const = default;

  int version = 0;
  std::array<Pointer, kFanOut> children;
};

int WritesSeen::version_of(int variable) const {
  const Branch* branch = root_.get();
  for (; branch != nullptr && variable > 0; variable = (variable - 1) / kFanOut) {
    branch = branch->children[(variable - 1) % kFanOut].get();
  }
  return branch != nullptr ? branch->version : 0;
}

WritesSeen WritesSeen::with(int variable, int version) const {
  WritesSeen seen;
  seen.root_ = Branch::with(root_, variable, version);
  return seen;
}

WritesSeen WritesSeen::merge(std::vector<WritesSeen> parts) {
  // In pairs: one growing total would differ from each next part in ever more places.
  for (std::size_t gap = 1; gap < parts.size(); gap *= 2) {
    for (std::size_t i = 0; i + gap < parts.size(); i += 2 * gap) {
      parts[i].root_ = Branch::merge(parts[i].root_, parts[i + gap].root_);
    }
  }
  return parts.empty() ? WritesSeen() : parts.front();
}

}  // namespace kiln
