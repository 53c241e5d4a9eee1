// The hash tables of the whole project. They are the standard library's, with Abseil's hashes:
// Abseil's own tables are left corrupt when an allocation fails, and Kiln must survive that.
// flat_table.h shows how the few tables that need their speed use them safely.
#pragma once

#include <absl/hash/hash.h>

#include <functional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

namespace kiln {

template <class Key>
struct KeyHash : absl::Hash<Key> {};

// Lets a string_view look a string up.
template <>
struct KeyHash<std::string> : absl::Hash<std::string_view> {
  using is_transparent = void;
};

template <class Key, class Value>
using HashMap = std::unordered_map<Key, Value, KeyHash<Key>, std::equal_to<>>;

template <class Key, class Hash = KeyHash<Key>, class Equal = std::equal_to<>>
using HashSet = std::unordered_set<Key, Hash, Equal>;

}  // namespace kiln
