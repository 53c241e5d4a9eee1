// The limits that Linux's control groups, of version 1 or 2, set on this process. Each is the
// lowest from the process's own group up to the root, or nothing if no group sets one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace kiln {

// `root` goes before every path that is read, so that a test can supply its own /proc and /sys.
std::optional<std::int64_t> cgroup_memory_bytes(const std::string& root = "");
// The CPU quota in whole cores, rounded up.
std::optional<std::int64_t> cgroup_cores(const std::string& root = "");

}  // namespace kiln
