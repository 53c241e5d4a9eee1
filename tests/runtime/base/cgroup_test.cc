#include "runtime/base/cgroup.h"

#include "tests/io/files.h"

namespace kiln::test {
namespace {

class Cgroups : public FolderTest {
 protected:
  void write(const std::string& path, std::string_view text) {
    const Path file = root + path;
    std::filesystem::create_directories(file.parent_path());
    put(file, text);
  }

  const std::string root = at("machine");
};

TEST_F(Cgroups, SetNoLimitIfThereAreNoneOrTheySaySo) {
  EXPECT_EQ(cgroup_memory_bytes(root), std::nullopt);
  write("/proc/self/cgroup", "garbage\n1:cpu:/a\n0::/a\n");
  write("/sys/fs/cgroup/a/memory.max", "max\n");
  write("/sys/fs/cgroup/a/cpu.max", "max 100000\n");
  write("/sys/fs/cgroup/cpu/a/cpu.cfs_quota_us", "-1\n");
  write("/sys/fs/cgroup/cpu/a/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cgroup_memory_bytes(root), std::nullopt);
  EXPECT_EQ(cgroup_cores(root), std::nullopt);
}

TEST_F(Cgroups, OfVersionTwoMayHaveColonsAndStricterAncestors) {
  const std::string group = "/system.slice/pod1.slice:cri-containerd:memory:ab";
  write("/proc/self/cgroup", "0::" + group + "\n");
  write("/sys/fs/cgroup" + group + "/memory.max", "5000\n");
  write("/sys/fs/cgroup" + group + "/cpu.max", "250000 100000\n");
  EXPECT_EQ(cgroup_memory_bytes(root), 5000);
  EXPECT_EQ(cgroup_cores(root), 3);
  write("/sys/fs/cgroup/system.slice/memory.max", "4000\n");
  write("/sys/fs/cgroup/memory.max", "9000\n");
  write("/sys/fs/cgroup/cpu.max", "1000 50000\n");
  EXPECT_EQ(cgroup_memory_bytes(root), 4000);
  EXPECT_EQ(cgroup_cores(root), 1);
}

TEST_F(Cgroups, OfVersionOneHaveAPathForEachController) {
  write("/proc/self/cgroup", "5:cpuset:/other\n4:blkio,memory:/pod:m/x\n3:cpu,cpuacct:/pod:c/y\n");
  write("/sys/fs/cgroup/memory/pod:m/x/memory.limit_in_bytes", "9223372036854771712\n");
  write("/sys/fs/cgroup/memory/pod:m/memory.limit_in_bytes", "7000\n");
  write("/sys/fs/cgroup/cpu/pod:c/y/cpu.cfs_quota_us", "400000\n");
  write("/sys/fs/cgroup/cpu/pod:c/y/cpu.cfs_period_us", "100000\n");
  write("/sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000\n");
  write("/sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cgroup_memory_bytes(root), 7000);
  EXPECT_EQ(cgroup_cores(root), 4);
}

TEST_F(Cgroups, AreFoundWhereAContainerMountsThem) {
  write("/proc/self/cgroup", "3:cpu,cpuacct:/docker/a:b/job\n0::/job\n");
  write("/proc/self/mountinfo",
        "30 20 0:1 /docker/a:b /my\\040groups rw shared:9 - cgroup cgroup rw,cpu,cpuacct\n"
        "31 20 0:1 /docker/a /neighbour rw - cgroup cgroup rw,cpu,cpuacct\n"
        "32 20 0:2 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n");
  write("/my groups/job/cpu.cfs_quota_us", "200000\n");
  write("/my groups/job/cpu.cfs_period_us", "100000\n");
  write("/neighbour/cpu.cfs_quota_us", "100000\n");
  write("/neighbour/cpu.cfs_period_us", "100000\n");
  write("/sys/fs/cgroup/unified/job/memory.max", "3000\n");
  EXPECT_EQ(cgroup_cores(root), 2);
  EXPECT_EQ(cgroup_memory_bytes(root), 3000);
}

}  // namespace
}  // namespace kiln::test
