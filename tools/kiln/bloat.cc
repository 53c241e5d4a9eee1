#include "tools/kiln/bloat.h"

#include <absl/hash/hash.h>

#include <algorithm>
#include <limits>
#include <tuple>

#include "runtime/base/hash_table.h"

namespace kiln::cli {
namespace {

std::string_view without_suffix(std::string_view part) {
  const std::size_t last = part.find_last_not_of("0123456789");
  const bool has_suffix =
      last != std::string_view::npos && last + 1 < part.size() && part[last] == '_';
  return has_suffix ? part.substr(0, last) : part;
}

// Calls `visit` with each part of "a/b/c", and the name up to that part's end.
template <class Visit>
void for_each_part(std::string_view name, const Visit& visit) {
  for (std::size_t begin = 0; begin <= name.size();) {
    const std::size_t end = std::min(name.find('/', begin), name.size());
    visit(name.substr(begin, end - begin), name.substr(0, end));
    begin = end + 1;
  }
}

// A node or a scope, with all that is under it.
struct Member {
  int parent = -1;
  std::string_view part;
  std::string_view name;
  Size size;
  bool used = false;
};

// Nothing consumes an assignment, and a sound graph has a few for each variable.
bool is_early_write(const Node& node, HashMap<const Node*, int>& writes) {
  constexpr int kUsualWrites = 5;
  return node.op->name.starts_with("Assign") && !node.inputs.empty() &&
         ++writes[node.inputs[0].node] <= kUsualWrites;
}

std::vector<Member> find_members(const Nodes& nodes) {
  std::vector<Member> members;
  HashMap<std::pair<int, std::string_view>, int> ids;
  HashMap<const Node*, std::vector<int>> paths;
  HashMap<const Node*, int> writes;
  for (const Node* node : nodes) {
    std::vector<int> path;
    for_each_part(node->name, [&](std::string_view part, std::string_view name) {
      const int parent = path.empty() ? -1 : path.back();
      const auto [id, is_new] = ids.try_emplace({parent, part}, static_cast<int>(members.size()));
      if (is_new) members.push_back({.parent = parent, .part = part, .name = name, .size = {}});
      members[id->second].size.add(*node);
      path.push_back(id->second);
    });
    const auto use = [&](const Node* producer) {
      const std::vector<int>& other = paths[producer];
      for (auto id = std::ranges::mismatch(other, path).in1; id != other.end(); ++id)
        members[*id].used = true;
    };
    for (const Edge& input : node->inputs) use(input.node);
    for (const Node* control : node->controls) use(control);
    if (is_early_write(*node, writes)) members[path.back()].used = true;
    paths[node] = std::move(path);
  }
  return members;
}

// A deep model has dozens of layers with one name, but uses them all.
bool looks_like_leak(const Family& family) {
  constexpr std::int64_t kManyUnused = 10;
  constexpr std::int64_t kTooManyForLayers = 1000;
  return (family.unused >= kManyUnused && 2 * family.unused > family.members) ||
         family.members >= kTooManyForLayers;
}

// Equal for nodes that do the same to the same kind of input, whatever scope or suffix they have.
HashMap<const Node*, std::size_t> structure_hashes(const Nodes& nodes) {
  HashMap<const Node*, std::size_t> hashes;
  for (const Node* node : nodes) {
    std::size_t hash = absl::HashOf(node->op->name,
                                    without_suffixes(node->name.substr(node->name.rfind('/') + 1)));
    for (const Edge& input : node->inputs)
      hash = absl::HashOf(hash, hashes[input.node], input.index);
    for (const TensorInfo* output : node->outputs)
      hash = absl::HashOf(hash, output->shape.to_string());
    hashes[node] = hash;
  }
  return hashes;
}

}  // namespace

std::string without_suffixes(std::string_view name) {
  std::string stem;
  for_each_part(name, [&](std::string_view part, std::string_view so_far) {
    if (so_far.size() > part.size()) stem += '/';
    stem += without_suffix(part);
  });
  return stem;
}

std::string_view scope_of(std::string_view name) {
  const std::size_t slash = name.rfind('/');
  return name.substr(0, slash == std::string_view::npos ? 0 : slash);
}

std::vector<Family> find_families(const Nodes& nodes) {
  constexpr std::int64_t kLarge = 100;
  HashMap<std::pair<int, std::string_view>, Family> by_stem;
  const auto savers = find_savers(nodes);
  for (const Member& member : find_members(nodes)) {
    if (savers.contains(scope_of(member.name))) continue;  // It has nodes for each variable.
    Family& family = by_stem[{member.parent, without_suffix(member.part)}];
    const auto rank = [](std::string_view name) { return std::pair(name.size(), name); };
    if (family.members++ == 0 || rank(member.name) < rank(family.first)) family.first = member.name;
    if (rank(member.name) > rank(family.last)) family.last = member.name;
    family.unused += member.used ? 0 : 1;
    family.size.nodes += member.size.nodes;
    family.size.bytes += member.size.bytes;
  }
  std::vector<Family> families;
  for (auto& [stem, family] : by_stem) {
    family.likely_leak = looks_like_leak(family);
    if (family.likely_leak || family.members >= kLarge) families.push_back(family);
  }
  std::ranges::sort(families, [](const Family& a, const Family& b) {
    return std::tie(b.likely_leak, b.size.bytes, a.first) <
           std::tie(a.likely_leak, a.size.bytes, b.first);
  });
  return families;
}

std::int64_t count_copies(const Nodes& nodes) {
  const auto hashes = structure_hashes(nodes);
  HashMap<std::size_t, std::int64_t> counts;
  for (const auto& [node, hash] : hashes) ++counts[hash];
  // Each copy of a model has inputs of its own, which a repeated expression does not.
  std::int64_t copies = std::numeric_limits<std::int64_t>::max();
  for (const auto& [node, hash] : hashes) {
    if (node->op->name == "Placeholder") copies = std::min(copies, counts[hash]);
  }
  const auto repeated = std::ranges::count_if(nodes, [&](const Node* node) {
    return !node->inputs.empty() && counts[hashes.at(node)] >= copies;
  });
  const auto computed =
      std::ranges::count_if(nodes, [](const Node* node) { return !node->inputs.empty(); });
  return 3 * repeated > 2 * computed ? copies : 1;
}

std::map<std::string, Size, std::less<>> find_savers(const Nodes& nodes) {
  std::map<std::string, Size, std::less<>> savers;
  for (const Node* node : nodes) {
    const std::string& op = node->op->name;
    const bool saves = op == "SaveV2" || op == "SaveSlices" || op == "Save";
    if (saves && !scope_of(node->name).empty()) savers.emplace(scope_of(node->name), Size());
  }
  for (const Node* node : nodes) {
    for_each_part(scope_of(node->name), [&](std::string_view /*part*/, std::string_view scope) {
      if (const auto saver = savers.find(scope); saver != savers.end()) saver->second.add(*node);
    });
  }
  return savers;
}

}  // namespace kiln::cli
