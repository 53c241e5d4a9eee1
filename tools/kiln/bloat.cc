#include "bloat.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>

#include <algorithm>
#include <limits>
#include <tuple>
#include <utility>

namespace kiln::cli {
namespace {

constexpr int kNoMember = -1;

std::string_view without_suffix(std::string_view part) {
  std::size_t digits = part.size();
  while (digits > 0 && part[digits - 1] >= '0' && part[digits - 1] <= '9') --digits;
  const bool has_suffix = digits > 0 && digits < part.size() && part[digits - 1] == '_';
  return has_suffix ? part.substr(0, digits - 1) : part;
}

// "a/b/c" gives "a/b"; a name in no scope gives nothing.
std::string_view scope_of(std::string_view name) {
  const std::size_t slash = name.rfind('/');
  return name.substr(0, slash == std::string_view::npos ? 0 : slash);
}

std::string_view last_part(std::string_view name) { return name.substr(name.rfind('/') + 1); }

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
  std::string_view name{};
  Size size{};
  std::int64_t leaked_nodes = 0;
  int parent = kNoMember;
  int depth = 0;      // The number of scopes around it.
  bool used = false;  // Whether a node outside it consumes a node in it.
};

// The tree of names, in which a member comes after its parent.
class MemberTree {
 public:
  MemberTree(const Nodes& nodes, const std::vector<bool>& is_leaked)
      : member_of_(position_limit(nodes), kNoMember) {
    members_.reserve(nodes.size());
    ids_.reserve(nodes.size());
    for (const Node* node : nodes) {
      add(*node, is_leaked[node->position]);
      for (const Input& input : node->inputs) mark_used(member_of_[input.producer]);
      if (is_usual_assignment(*node)) members_[path_.back()].used = true;
    }
  }

  const std::vector<Member>& members() const { return members_; }

 private:
  void add(const Node& node, bool is_leaked) {
    std::size_t depth = 0;
    for_each_part(node.name, [&](std::string_view /*part*/, std::string_view name) {
      // Neighbours share most scopes, which then need no look-up.
      if (depth >= path_.size() || members_[path_[depth]].name != name) {
        path_.resize(depth);
        path_.push_back(find_or_add(name));
      }
      Member& member = members_[path_[depth++]];
      member.size.add(node);
      member.leaked_nodes += is_leaked ? 1 : 0;
    });
    path_.resize(depth);
    member_of_[node.position] = path_.back();
  }

  // The member `name`, whose scopes are in `path_`.
  int find_or_add(std::string_view name) {
    const auto [entry, is_new] = ids_.try_emplace(name, static_cast<int>(members_.size()));
    if (is_new) {
      members_.push_back({.name = name,
                          .parent = path_.empty() ? kNoMember : path_.back(),
                          .depth = static_cast<int>(path_.size())});
    }
    return entry->second;
  }

  // Marks a producer and its scopes, up to the first one that the latest node is in too.
  void mark_used(int id) {
    for (; id != kNoMember; id = members_[id].parent) {
      const int depth = members_[id].depth;
      if (depth < std::ssize(path_) && path_[depth] == id) return;
      members_[id].used = true;
    }
  }

  // Nothing consumes an assignment, yet a sound graph has a few for each variable: to initialize,
  // restore and update it. So the first few count as used.
  bool is_usual_assignment(const Node& node) {
    constexpr int kUsualAssignments = 5;
    return node.op.starts_with("Assign") && node.takes_tensors() &&
           ++assignments_[node.inputs[0].producer] <= kUsualAssignments;
  }

  std::vector<Member> members_;
  absl::flat_hash_map<std::string_view, int> ids_;       // By name.
  std::vector<int> member_of_;                           // By a node's position.
  std::vector<int> path_;                                // From the top to the latest node.
  absl::flat_hash_map<std::uint32_t, int> assignments_;  // By a variable's position.
};

void add_member(Family& family, const Member& member) {
  const auto rank = [](std::string_view name) { return std::pair(name.size(), name); };
  if (family.members++ == 0 || rank(member.name) < rank(family.first)) family.first = member.name;
  if (rank(member.name) > rank(family.last)) family.last = member.name;
  family.unused += member.used ? 0 : 1;
  family.size.nodes += member.size.nodes;
  family.size.bytes += member.size.bytes;
  family.leaked_nodes += member.leaked_nodes;
}

// Equal for nodes with one op, one name and the same output shapes, in any scope and with any
// suffix.
std::size_t hash_of_node(const Node& node) {
  std::size_t hash = absl::HashOf(node.op, without_suffix(last_part(node.name)));
  for (const Output& output : node.operation.outputs()) {
    const Shape shape = output.element_shape();
    hash = absl::HashOf(hash, shape.rank());
    for (const std::int64_t size : shape) hash = absl::HashOf(hash, size);
  }
  return hash;
}

// Each copy of a model has placeholders of its own, which a repeated expression does not. So there
// are at most as many copies as there are of the rarest placeholder.
std::int64_t most_possible_copies(const Nodes& nodes) {
  absl::flat_hash_map<std::size_t, std::int64_t> counts;
  for (const Node* node : nodes) {
    if (node->op == "Placeholder") ++counts[hash_of_node(*node)];
  }
  std::int64_t copies = counts.empty() ? 1 : std::numeric_limits<std::int64_t>::max();
  for (const auto& [hash, count] : counts) copies = std::min(copies, count);
  return copies;
}

absl::flat_hash_set<std::string_view> find_saver_scopes(const Nodes& nodes) {
  absl::flat_hash_set<std::string_view> scopes;
  for (const Node* node : nodes) {
    const bool saves = node->op == "SaveV2" || node->op == "SaveSlices" || node->op == "Save";
    if (saves && !scope_of(node->name).empty()) scopes.insert(scope_of(node->name));
  }
  return scopes;
}

}  // namespace

void sort_by_nodes(std::vector<NamedSize>& sizes) {
  std::ranges::sort(sizes, [](const NamedSize& a, const NamedSize& b) {
    return std::tie(b.size.nodes, a.name) < std::tie(a.size.nodes, b.name);
  });
}

std::string without_suffixes(std::string_view name) {
  std::string stem;
  for_each_part(name, [&](std::string_view part, std::string_view so_far) {
    if (so_far.size() > part.size()) stem += '/';
    stem += without_suffix(part);
  });
  return stem;
}

std::vector<Family> find_families(const Nodes& nodes, const std::vector<bool>& is_leaked) {
  constexpr std::int64_t kSeveral = 8;
  constexpr std::int64_t kLarge = 100;
  const MemberTree tree(nodes, is_leaked);
  const auto savers = find_saver_scopes(nodes);
  // Only a suffix starts a family, so a million unrelated names add nothing here.
  absl::flat_hash_map<std::string_view, Family> by_stem;
  for (const Member& member : tree.members()) {
    const std::string_view stem = without_suffix(member.name);
    if (stem.size() < member.name.size()) by_stem.try_emplace(stem);
  }
  for (const Member& member : tree.members()) {
    const auto family = by_stem.find(without_suffix(member.name));
    // A saver has nodes for each variable, which are no leak.
    if (family == by_stem.end() || savers.contains(scope_of(member.name))) continue;
    add_member(family->second, member);
  }
  std::vector<Family> families;
  for (const auto& [stem, family] : by_stem) {
    if (family.members >= (family.likely_leak() ? kSeveral : kLarge)) families.push_back(family);
  }
  std::ranges::sort(families, [](const Family& a, const Family& b) {
    return std::tuple(b.likely_leak(), b.size.bytes, a.first) <
           std::tuple(a.likely_leak(), a.size.bytes, b.first);
  });
  return families;
}

std::int64_t count_copies(const Nodes& nodes) {
  const std::int64_t copies = most_possible_copies(nodes);
  if (copies == 1) return 1;
  // With its inputs' hashes mixed in, a node's hash stands for the whole expression behind it.
  std::vector<std::size_t> hashes(position_limit(nodes));
  absl::flat_hash_map<std::size_t, std::int64_t> counts;
  for (const Node* node : nodes) {
    std::size_t hash = hash_of_node(*node);
    for (const Input& input : node->inputs) {
      if (input.index == Input::kControl) continue;
      hash = absl::HashOf(hash, hashes[input.producer], input.index);
    }
    hashes[node->position] = hash;
    ++counts[hash];
  }
  // They are copies if more than two thirds of the expressions come that often.
  std::int64_t expressions = 0;
  std::int64_t repeated = 0;
  for (const Node* node : nodes) {
    if (!node->takes_tensors()) continue;
    ++expressions;
    if (counts[hashes[node->position]] >= copies) ++repeated;
  }
  return 3 * repeated > 2 * expressions ? copies : 1;
}

std::vector<NamedSize> find_savers(const Nodes& nodes) {
  const auto scopes = find_saver_scopes(nodes);
  if (scopes.empty()) return {};
  absl::flat_hash_map<std::string_view, Size> sizes;
  for (const Node* node : nodes) {
    for_each_part(scope_of(node->name), [&](std::string_view /*part*/, std::string_view scope) {
      if (scopes.contains(scope)) sizes[scope].add(*node);
    });
  }
  std::vector<NamedSize> savers;
  for (const auto& [scope, size] : sizes) savers.push_back({std::string(scope), size});
  sort_by_nodes(savers);
  return savers;
}

}  // namespace kiln::cli
