// Past each limit, Kiln refuses at once and names it. The whole program runs under a cap on memory
// and on processor time, so a refusal that comes only after the allocation or the work fails.
#include <sys/resource.h>
#include <zlib.h>

#include "io/files/bytes.h"
#include "io/files/wire_format.h"
#include "kiln/io.h"
#include "kiln/kiln.h"
#include "runtime/base/sanitizers.h"
#include "tests/io/files.h"
#include "tests/io/graph_text.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

constexpr bool kCapped = !kIsSanitized;  // A sanitizer reserves terabytes of addresses.

class Limits : public FolderTest {
 protected:
  static void SetUpTestSuite() {
    if (!kCapped) return;
    const rlimit memory = {.rlim_cur = rlim_t{2} << 30, .rlim_max = rlim_t{2} << 30};
    const rlimit seconds = {.rlim_cur = 120, .rlim_max = 120};
    ASSERT_EQ(setrlimit(RLIMIT_AS, &memory), 0);
    ASSERT_EQ(setrlimit(RLIMIT_CPU, &seconds), 0);
  }

  Model import(const std::string& bytes) { return import_model(graph, put(at("model"), bytes)); }

  Graph graph;
  Session session{graph, {.on_growth = OnGrowth::kAllow, .threads = 1}};
};

std::string repeated(std::string_view part, std::size_t count) {
  std::string whole(part);
  while (whole.size() < part.size() * count) whole += whole;
  return whole.substr(0, part.size() * count);
}

// A GraphDef's field for one node named "a" of the op "NoOp", with more fields after those.
std::string binary_node(const std::string& rest = "") {
  const std::string fields =
      "\x0a\x01"
      "a"
      "\x12\x04NoOp" +
      rest;
  std::string node = "\x0a";
  io::append_varint(node, fields.size());
  return node + fields;
}

TEST_F(Limits, AConstantOfATrillionElements) {
  const std::string shape = "tensor_shape { dim { size: 1000000 } dim { size: 1000000 } }";
  EXPECT_ERROR(ResourceExhaustedError, import(constant("big", shape)), "'big'", "limit of 4 GiB");
  EXPECT_ERROR(DataLossError, import(constant("big", shape + " tensor_content: 'abcd'")), "'big'");
  const Output filled = ops::fill(ops::constant(graph, {1'000'000, 1'000'000}), 1.0F);
  EXPECT_ERROR(ResourceExhaustedError, session.run(ops::cumsum(filled)), "memory limit");
  EXPECT_ERROR(ResourceExhaustedError, Tensor(DType::kFloat32, {1'000'000, 1'000'000}),
               "memory limit");
}

TEST_F(Limits, AListWhoseEmptySlotsArePastTheMemoryLimit) {
  const Output size = ops::placeholder(graph, DType::kInt32, {});
  const Output length = ops::tensor_list_length(ops::tensor_list(graph, DType::kFloat32, size));
  Session small(graph, {.memory_limit = 1 << 20});
  EXPECT_ERROR(ResourceExhaustedError, small.run(length, {{size, Tensor::scalar(1 << 20)}}),
               "tensor list", "session's memory limit");
}

TEST_F(Limits, AConstantPastTheGraphsBudget) {
  graph.set_budget({.bytes = 1 << 20});
  EXPECT_ERROR(ResourceExhaustedError,
               import(constant("big", "tensor_shape { dim { size: 1000000000 } }")), "'big'",
               "budget of 1.0 MiB");
}

TEST_F(Limits, AModelFileOfTwoGibibytes) {
  std::filesystem::resize_file(put(at("big.pb"), binary_node()), std::uintmax_t{2} << 30);
  EXPECT_ERROR(ResourceExhaustedError, import_model(graph, at("big.pb")), "big.pb", "2 GiB");
}

TEST_F(Limits, TenMillionNodes) {
  const std::string empty_node("\x0a\x00", 2);
  EXPECT_ERROR(ResourceExhaustedError, import(binary_node() + repeated(empty_node, 10'000'000)),
               "10 million nodes");
}

TEST_F(Limits, AFileThatGrowsAsItIsParsed) {
  if (!kCapped) GTEST_SKIP() << "this limit follows the machine's memory";
  const std::string empty_attribute("\x2a\x00", 2);
  EXPECT_ERROR(ResourceExhaustedError, import(binary_node(repeated(empty_attribute, 30'000'000))),
               "half of the machine's memory limit");
  EXPECT_ERROR(ResourceExhaustedError, import("node {" + repeated("attr{}", 20'000'000) + "}"),
               "half of the machine's memory limit");
}

TEST_F(Limits, RankSixteen) {
  const auto of_rank = [](int rank) {
    return constant("c", "tensor_shape {" + repeated("dim { size: 1 } ", rank) + "}");
  };
  EXPECT_ERROR(Error, import(of_rank(17)), "'c'", "16");
  const Output highest = import(of_rank(16)).tensor("c");
  EXPECT_EQ(session.run(highest + highest).shape().rank(), 16);
  EXPECT_ERROR(Error, ops::expand_dims(highest, 0), "16");
}

TEST_F(Limits, AFunctionThatCallsItself) {
  const auto calls = [](const std::string& caller, const std::string& callee) {
    return "function { signature { name: '" + caller + "' } node_def { name: 'n' op: '" + callee +
           "' } }";
  };
  const std::string start = node("y", "f", {}, "") + "library {";
  EXPECT_ERROR(ResourceExhaustedError, import(start + calls("f", "f") + "}"), "calls itself",
               "100");
  EXPECT_ERROR(ResourceExhaustedError, import(start + calls("f", "g") + calls("g", "f") + "}"),
               "calls itself", "100");
}

TEST_F(Limits, BranchesAHundredDeep) {
  Output x = ops::placeholder(graph, DType::kFloat32, {});
  const std::function<Output(int)> nest = [&](int depth) {
    return depth == 0 ? -x : ops::cond(x > 0, [&] { return nest(depth - 1); }, [&] { return x; });
  };
  EXPECT_ERROR(ResourceExhaustedError, nest(101), "100");
  EXPECT_EQ(session.run(nest(100), {{x, Tensor::scalar(2.0F)}}).item<float>(), -2);
}

TEST_F(Limits, MessagesNestedWithoutEnd) {
  EXPECT_THROW(import("node {" + repeated("attr { value { func { ", 100'000)), DataLossError);
  EXPECT_THROW(import("node {" + repeated("unknown { ", 100'000)), DataLossError);
}

TEST_F(Limits, TheSessionsMemory) {
  const Output side = ops::placeholder(graph, DType::kInt32, {});
  const Output square = ops::cumsum(ops::fill({side, side}, 1.0F, {.name = "square"}));
  EXPECT_ERROR(ResourceExhaustedError, session.run(square, {{side, Tensor::scalar(1'000'000)}}),
               "'square'", "memory limit");
  EXPECT_ERROR(ResourceExhaustedError,
               Session(graph, {.threads = 1, .memory_limit = 1 << 20})
                   .run(square, {{side, Tensor::scalar(1000)}}),
               "'square'", "memory limit of 1.0 MiB");
}

TEST_F(Limits, AnImageThatExpandsEnormously) {
  write_png(at("small.png"), Tensor(DType::kUInt8, {4, 4, 1}));
  std::string png = bytes_in(at("small.png"));
  const std::size_t header = png.find("IHDR");
  png.replace(header + 4, 8, std::string("\0\x0f\0\0\0\x0f\0\0", 8));
  const std::uint32_t checksum = crc32(0, reinterpret_cast<const Bytef*>(&png[header]), 17);
  for (int i = 0; i < 4; ++i) png[header + 17 + i] = static_cast<char>(checksum >> (24 - (8 * i)));
  EXPECT_ERROR(ResourceExhaustedError, read_image(put(at("big.png"), png)), "big.png",
               "2^28 pixels");
}

// Megabytes of noise do not shrink, so the archive is large enough to hold what it claims.
TEST_F(Limits, AnArchiveThatExpandsEnormously) {
  const Output noise = ops::random_uniform(graph, {1'500'000});
  write_npz(at("small.npz"), {{"a", session.run(noise)}}, {.compressed = true});
  std::string archive = bytes_in(at("small.npz"));
  std::string size;
  io::append_number<std::uint32_t>(size, 4'000'000'000);
  archive.replace(archive.rfind("PK\x01\x02") + 24, size.size(), size);
  EXPECT_ERROR(ResourceExhaustedError, read_npz(put(at("big.npz"), archive)), "big.npz", "2 GiB");
}

TEST_F(Limits, AGzipFileWhoseMembersAddUp) {
  const std::string zeros(std::size_t{1} << 20, '\0');
  gzFile file = gzopen(at("member.gz").c_str(), "wb");
  gzwrite(file, zeros.data(), zeros.size());
  gzclose(file);
  const std::string member = bytes_in(at("member.gz"));
  EXPECT_ERROR(ResourceExhaustedError, import(repeated(member, 4096)), "2 GiB");
}

TEST_F(Limits, AnArrayThatClaimsATrillionElements) {
  write_npy(at("small.npy"), Tensor(DType::kFloat32, {1}));
  std::string npy = bytes_in(at("small.npy"));
  const std::string claim = "(1000000000000,), }";
  npy.replace(npy.find('('), claim.size(), claim);
  EXPECT_ERROR(DataLossError, read_npy(put(at("big.npy"), npy)), "big.npy");
}

}  // namespace
}  // namespace kiln::test
