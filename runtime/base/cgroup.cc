// /proc/self/cgroup names the process's group, and /proc/self/mountinfo says where the groups are
// mounted. For the group /jobs/7 under /sys/fs/cgroup, the memory limit is the lowest memory.max
// in /sys/fs/cgroup, /sys/fs/cgroup/jobs and /sys/fs/cgroup/jobs/7.
#include "runtime/base/cgroup.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <fstream>
#include <locale>
#include <vector>

namespace kiln {
namespace {

using Limit = std::optional<std::int64_t>;
using Words = std::vector<std::string>;

// A folder that shows the group `top` and those below it. In a container that is often the
// container's own group, while /proc/self/cgroup still gives the path from the machine's root.
struct CgroupMount {
  std::string folder;
  std::string top;
};

bool is_listed(const std::string& name, const std::string& list) {
  const Words names = absl::StrSplit(list, ',');
  return std::ranges::find(names, name) != names.end();
}

// Where a controller of version 1 is mounted; for an empty name, version 2.
std::vector<CgroupMount> mounts_of(const std::string& root, const std::string& controller) {
  std::vector<CgroupMount> mounts = {{"/sys/fs/cgroup/" + controller, "/"}};
  std::ifstream table(root + "/proc/self/mountinfo");
  // A line is "id parent device top folder options... - type source controllers".
  for (std::string line; std::getline(table, line);) {
    const Words fields = absl::StrSplit(line, ' ');
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    const bool matches = controller.empty()
                             ? type == "cgroup2"
                             : type == "cgroup" && is_listed(controller, fields.back());
    CgroupMount mount;
    if (matches && absl::CUnescape(fields[4], &mount.folder) &&
        absl::CUnescape(fields[3], &mount.top)) {
      mounts.push_back(mount);
    }
  }
  return mounts;
}

// The folders of the process's groups under the controller, and of all their visible ancestors.
Words group_folders(const std::string& root, const std::string& controller) {
  Words folders;
  std::ifstream groups(root + "/proc/self/cgroup");
  // A line is "id:controllers:path". The path may hold more colons, as it does under Kubernetes.
  for (std::string line; std::getline(groups, line);) {
    const Words fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    if (!fields[1].empty() && !is_listed(controller, fields[1])) continue;
    for (const CgroupMount& mount : mounts_of(root, fields[1].empty() ? "" : controller)) {
      const std::string top = mount.top == "/" ? "" : mount.top;
      if (!(fields[2] + "/").starts_with(top + "/")) continue;
      folders.push_back(root + mount.folder);
      const Words names = absl::StrSplit(fields[2].substr(top.size()), '/', absl::SkipEmpty());
      for (const std::string& name : names) folders.push_back(folders.back() + "/" + name);
    }
  }
  return folders;
}

// The file's first number, or a later one if `place` is above 0. A missing file, "max" and -1 all
// mean no limit.
Limit number_in(const std::string& file, int place = 0) {
  std::ifstream in(file);
  in.imbue(std::locale::classic());
  std::int64_t number = -1;
  for (int i = 0; i <= place; ++i) in >> number;
  return in && number >= 0 ? Limit(number) : std::nullopt;
}

Limit cores_for(Limit quota, Limit period) {
  if (quota.value_or(0) == 0 || period.value_or(0) == 0) return std::nullopt;
  return ((*quota - 1) / *period) + 1;
}

void lower_to(Limit& lowest, Limit limit) {
  if (limit && (!lowest || *limit < *lowest)) lowest = limit;
}

}  // namespace

std::optional<std::int64_t> cgroup_memory_bytes(const std::string& root) {
  Limit lowest;
  for (const std::string& folder : group_folders(root, "memory")) {
    lower_to(lowest, number_in(folder + "/memory.max"));
    lower_to(lowest, number_in(folder + "/memory.limit_in_bytes"));
  }
  return lowest;
}

std::optional<std::int64_t> cgroup_cores(const std::string& root) {
  Limit lowest;
  for (const std::string& folder : group_folders(root, "cpu")) {
    lower_to(lowest, cores_for(number_in(folder + "/cpu.max"), number_in(folder + "/cpu.max", 1)));
    lower_to(lowest, cores_for(number_in(folder + "/cpu.cfs_quota_us"),
                               number_in(folder + "/cpu.cfs_period_us")));
  }
  return lowest;
}

}  // namespace kiln
