// The text and the picture of an Explanation, on hand-made ones: no planner is involved.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <iomanip>
#include <locale>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kiln/explanation.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

using Place = ExplainedTensor::Place;
using Sharing = ExplainedTensor::Sharing;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

ExplainedNode built(std::string name, std::string op, int line) {
  return {std::move(name), std::move(op), {"src/net.cc", line}, ""};
}

ExplainedNode imported(std::string name, std::string op, std::string file = "model.pb") {
  return {std::move(name), std::move(op), {"main.cc", 7}, std::move(file)};
}

// Adds a kernel with one output, of 1 KiB at `offset`, which the next kernel reads.
void add_kernel(Explanation& plan, std::string op, std::vector<ExplainedNode> nodes,
                std::size_t offset = 0) {
  const auto index = static_cast<int>(plan.kernels.size());
  ExplainedKernel& kernel = plan.kernels.emplace_back();
  kernel.op = std::move(op);
  kernel.nodes = std::move(nodes);
  kernel.outputs = {static_cast<int>(plan.tensors.size())};
  kernel.cost = 256;
  plan.tensors.push_back({.name = kernel.nodes.back().name,
                          .dtype = DType::kFloat32,
                          .shape = {16, 16},
                          .bytes = 1024,
                          .offset = offset,
                          .first = index,
                          .last = index + 1});
  plan.arena_bytes = std::max(plan.arena_bytes, offset + 1024);
}

// A product with scratch, a Tanh in place over it, and the Sum of a view of that as the result.
Explanation small_plan() {
  Explanation plan;
  add_kernel(plan, "_TiledMatMul", {built("MatMul", "MatMul", 11), built("hidden", "AddV2", 12)});
  plan.kernels[0].cost = 8192;
  plan.kernels[0].scratch_bytes = 512;
  plan.kernels[0].scratch_offset = 1024;
  add_kernel(plan, "Tanh", {built("Tanh", "Tanh", 12)});
  plan.tensors[1].sharing = Sharing::kInPlace;
  plan.tensors[1].shares_with = 0;
  ExplainedTensor view = plan.tensors[1];
  view.name = "flat";
  view.shape = {256};
  view.sharing = Sharing::kView;
  view.shares_with = 1;
  plan.tensors.push_back(view);
  add_kernel(plan, "Sum", {built("total", "Sum", 13)});
  plan.tensors[3].shape = Shape();
  plan.tensors[3].bytes = 4;
  plan.tensors[3].place = Place::kOwnBuffer;
  plan.results = {3};
  plan.tensors.push_back({.name = "w",
                          .dtype = DType::kFloat32,
                          .shape = {16, 16},
                          .bytes = 1024,
                          .place = Place::kPacked});
  plan.packed.push_back({{built("w", "VariableV2", 9)}, 4});
  plan.folded = {built("Shape", "Shape", 10)};
  plan.merged = {built("Tanh_1", "Tanh", 14)};
  plan.removed = {built("flat", "Reshape", 13)};
  plan.nodes_in_graph = 15;
  plan.nodes_needed = 10;
  plan.arena_bytes = 1536;
  plan.peak_bytes = 1540;
  return plan;
}

Explanation chain_of(int kernels) {
  Explanation plan;
  for (int i = 0; i < kernels; ++i) {
    const std::string layer = "resnet50/conv2_block" + std::to_string(i) + "_1/";
    add_kernel(plan, "_TiledConv2D",
               {imported(layer + "Conv2D", "Conv2D"), imported(layer + "BiasAdd", "BiasAdd"),
                imported(layer + "Relu", "Relu")},
               i % 2 == 0 ? 0 : 1024);
  }
  return plan;
}

std::string text_of(const Explanation& plan) {
  std::ostringstream out;
  out << plan;
  return out.str();
}

std::string svg_of(const Explanation& plan) {
  std::ostringstream out;
  plan.write_svg(out);
  return out.str();
}

std::vector<std::string> lines_with(const std::string& text, std::string_view part) {
  std::vector<std::string> lines;
  std::istringstream in(text);
  for (std::string line; std::getline(in, line);) {
    if (line.find(part) != std::string::npos) lines.push_back(line);
  }
  return lines;
}

// The x, y, width and height of the last rectangle of a class.
std::vector<double> rectangle(const std::string& svg, const std::string& kind) {
  const std::vector<std::string> lines = lines_with(svg, "<rect class=\"" + kind + '"');
  std::vector<double> numbers;
  for (const std::string name : {" x=\"", " y=\"", " width=\"", " height=\""}) {
    // The legend's sample comes first.
    numbers.push_back(std::stod(lines.back().substr(lines.back().find(name) + name.size())));
  }
  return numbers;
}

TEST(ExplanationText, ShowsAWholeSmallPlan) {
  EXPECT_EQ(text_of(small_plan()), R"(Nodes  15 in the graph, 10 needed, run as 3 kernels
Arena  1.5 KiB for 2 tensors and scratch, which would take 2.5 KiB with no reuse
Peak   1.5 KiB for the arena and the buffers outside it
Cost   about 8.7k arithmetic operations

#  op            output               size  place          cost
0  _TiledMatMul  float32 [16, 16]  1.0 KiB  arena at 0     8.2k
                 scratch             512 B  arena at 1024
     from MatMul at net.cc:11, hidden (AddV2) at net.cc:12
1  Tanh          float32 [16, 16]  1.0 KiB  in place at 0   256
     from Tanh at net.cc:12
2  Sum           float32 []            4 B  result          256
     from total at net.cc:13

Folded: 1 node computed once, from constants and shapes
  1  Shape: Shape at net.cc:10

Merged: 1 node replaced by an equal, earlier node
  1  Tanh: Tanh_1 at net.cc:14

Removed: 1 node passing a tensor on, ordering others, or not read
  1  Reshape: flat at net.cc:13

Fused: 2 nodes into 1 kernel
  1  MatMul + AddV2: kernel 0

Packed: 1 tensor of weights, 1.0 KiB, kept in a kernel's layout
  1  VariableV2: w at net.cc:9 (1.0 KiB)
)");
}

TEST(ExplanationText, SaysThatAnEmptyPlanRunsNothing) {
  EXPECT_EQ(text_of({}), R"(Nodes  0 in the graph, 0 needed, no kernel to run
Arena  empty
Peak   0 B for the arena and the buffers outside it
)");
}

TEST(ExplanationText, NamesAFileOnce) {
  Explanation plan = chain_of(3);
  EXPECT_THAT(lines_with(text_of(plan), "model.pb"),
              ElementsAre("File   model.pb, imported at main.cc:7"));
  EXPECT_THAT(text_of(plan), Not(HasSubstr("in file")));

  add_kernel(plan, "Exp", {imported("head", "Exp", "other.pb")});
  add_kernel(plan, "Neg", {built("mine", "Neg", 20)});
  EXPECT_THAT(text_of(plan),
              AllOf(HasSubstr("File   1 is model.pb"), HasSubstr("File   2 is other.pb"),
                    HasSubstr("/Relu in file 1\n"), HasSubstr("from head in file 2\n"),
                    HasSubstr("from mine at net.cc:20\n")));
}

TEST(ExplanationText, IndentsRegionsUnderTheirKernel) {
  Explanation body;
  body.nodes_in_graph = 3;
  body.nodes_needed = 2;
  add_kernel(body, "Exp", {built("Exp", "Exp", 31)});
  Explanation plan;
  add_kernel(plan, "If", {built("cond", "If", 30)});
  plan.kernels[0].regions = {{"then", body, ""}, {"else", {}, "the sizes differ"}};
  plan.peak_is_exact = false;
  EXPECT_THAT(text_of(plan), AllOf(HasSubstr("Peak   at least"), HasSubstr(R"(
0  If  float32 [16, 16]  1.0 KiB  arena at 0
     from cond at net.cc:30
     then: 3 nodes, 2 needed, run as 1 kernel
       Arena: 1.0 KiB for 1 tensor; reuse saves nothing here
       #  op   output               size  place       cost
       0  Exp  float32 [16, 16]  1.0 KiB  arena at 0   256
            from Exp at net.cc:31
     else: cannot be planned: the sizes differ
)")));
}

TEST(ExplanationText, MarksWhatDependsOnData) {
  Explanation plan;
  add_kernel(plan, "Exp", {built("Exp", "Exp", 5)});
  plan.kernels[0].planned_in_run = true;
  plan.peak_is_exact = false;
  plan.tensors[0].shape = {kAny};
  plan.tensors[0].bytes = 0;
  plan.tensors[0].place = Place::kOwnBuffer;
  EXPECT_THAT(text_of(plan),
              AllOf(HasSubstr("0  Exp  float32 [?]     ?  own buffer     ?\n"),
                    HasSubstr("planned during the run"), HasSubstr("Peak   at least")));
}

TEST(ExplanationText, GroupsAndCutsLongListsWithinOneHundredColumns) {
  Explanation plan = chain_of(300);
  for (int i = 0; i < 12; ++i) plan.folded.push_back(imported("rare", "Op" + std::to_string(i)));
  plan.folded.resize(512, imported("a/long/scope/of/twenty/Rsqrt", "Rsqrt"));
  const std::string text = text_of(plan);
  for (const std::string& line : lines_with(text, "")) EXPECT_LE(line.size(), 100U) << line;
  EXPECT_EQ(lines_with(text, "_TiledConv2D").size(), 300U);
  EXPECT_THAT(text,
              AllOf(HasSubstr("and shapes\n  500  Rsqrt: a/long"), HasSubstr(" and 496 more\n"),
                    HasSubstr("\n    3  more, of 3 other kinds\n"),
                    HasSubstr("  300  Conv2D + BiasAdd + Relu: kernels 0, 1, 2,")));
}

TEST(ExplanationText, EndsWithThePasses) {
  Explanation plan;
  plan.passes = {{"prune", "%0 = Exp\n%1 = Neg %0\n"}, {"fuse", "%0 = Fused"}};
  plan.passes.push_back({"place", plan.passes.back().program});
  EXPECT_THAT(text_of(plan),
              testing::EndsWith("\n\nAfter prune:\n  %0 = Exp\n  %1 = Neg %0\n"
                                "\nAfter fuse:\n  %0 = Fused\nAfter place: the same\n"));
}

TEST(ExplanationSvg, PlacesEachTensorByOffsetAndLifetime) {
  const std::string svg = svg_of(small_plan());
  const std::vector<double> input = rectangle(svg, "tensor");
  const std::vector<double> in_place = rectangle(svg, "in-place");
  const std::vector<double> scratch = rectangle(svg, "scratch");
  constexpr double kRounding = 0.2;
  // The Tanh takes over its input's bytes half way through its kernel, the second of three.
  EXPECT_NEAR(input[2], 1.5 * scratch[2], kRounding);
  EXPECT_NEAR(in_place[0], input[0] + input[2], kRounding);
  EXPECT_NEAR(in_place[2], input[2], kRounding);
  EXPECT_EQ(in_place[1], input[1]);
  EXPECT_GT(rectangle(svg, "view")[0], in_place[0]);
  // The scratch lies directly above, and is half the size.
  EXPECT_EQ(scratch[0], input[0]);
  EXPECT_NEAR(scratch[1] + scratch[3], input[1], kRounding);
  EXPECT_NEAR(2 * scratch[3], input[3], kRounding);
  EXPECT_EQ(rectangle(svg, "peak")[0], scratch[0]);
  EXPECT_THAT(svg, AllOf(HasSubstr("<title>hidden\nfloat32 [16, 16]\n1024 bytes at offset 0\n"
                                   "kernels 0 to 1\nfrom net.cc:12</title>"),
                         HasSubstr("written over hidden"), HasSubstr("a view of Tanh"),
                         HasSubstr("fullest: 1.5 KiB in use at kernel 0"),
                         HasSubstr("result total (4 B)")));
}

TEST(ExplanationSvg, SaysWhyAnArenaIsEmpty) {
  EXPECT_THAT(svg_of({}), HasSubstr("No kernel runs"));
  Explanation plan = chain_of(1);
  plan.tensors[0].place = Place::kOwnBuffer;
  plan.arena_bytes = 0;
  EXPECT_THAT(svg_of(plan), AllOf(HasSubstr("No tensor needs the arena"), HasSubstr("(1.0 KiB)")));
}

TEST(ExplanationSvg, DrawsAFewRegionsAsFurtherPanels) {
  Explanation plan = chain_of(1);
  plan.kernels[0].op = "Case";
  for (int i = 0; i < 9; ++i) {
    plan.kernels[0].regions.push_back({"branch " + std::to_string(i), chain_of(2), ""});
  }
  const std::string svg = svg_of(plan);
  EXPECT_EQ(lines_with(svg, "Inside kernel 0 (Case), branch ").size(), 6U);
  EXPECT_THAT(svg, HasSubstr("the arenas of 3 more regions"));
}

TEST(ExplanationOutput, OfAHugePlanListsEveryKernelAndDrawsABoundedPicture) {
  const Explanation plan = chain_of(20'000);
  EXPECT_EQ(lines_with(text_of(plan), "_TiledConv2D").size(), 20'000U);
  const std::string svg = svg_of(plan);
  EXPECT_LT(svg.size(), 50'000U);
  EXPECT_THAT(svg, AllOf(HasSubstr("class=\"merged\""), HasSubstr("20000 rectangles")));
}

TEST(ExplanationOutput, KeepsNamesFromAFileAsText) {
  const std::string name = "<a>&\x1b[2J\xff\xef\xbf\xbf";
  Explanation plan = small_plan();
  add_kernel(plan, name, {imported(name, name, name), imported(name, "Relu", name)});
  plan.kernels.back().regions = {{name, chain_of(1), ""}, {name, {}, name}};
  plan.folded = {imported(name, name)};
  plan.passes = {{name, name}};
  const std::string text = text_of(plan);
  EXPECT_THAT(text, HasSubstr(R"(<a>&\x1b[2J\xff)"));
  EXPECT_EQ(text.find_first_of("\x1b\xff"), std::string::npos);
  const std::string svg = svg_of(plan);
  EXPECT_THAT(svg, HasSubstr(R"(&lt;a&gt;&amp;\x1b[2J\xff\xef\xbf\xbf)"));
  EXPECT_EQ(svg.find_first_of("\x1b\xff\xef"), std::string::npos);
  EXPECT_THAT(svg, Not(HasSubstr("<a>")));
}

TEST(ExplanationOutput, IgnoresTheStreamsFlagsAndLocale) {
  struct CommaForPoint : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    std::string do_grouping() const override { return "\1"; }
  };
  const Explanation plan = small_plan();
  std::ostringstream out;
  out.imbue(std::locale(std::locale::classic(), new CommaForPoint));
  out << std::hex << std::scientific << std::setw(100'000) << plan;
  plan.write_svg(out);
  EXPECT_EQ(out.str(), text_of(plan) + svg_of(plan));
}

TEST(ExplanationOutput, RefusesOneThatContradictsItselfAndWritesNothing) {
  std::ostringstream out;
  Explanation plan = small_plan();
  plan.kernels[2].outputs = {9};
  EXPECT_ERROR(InvalidArgumentError, out << plan, "tensor 9");
  plan = small_plan();
  plan.tensors[1].shares_with = 1;
  EXPECT_ERROR(InvalidArgumentError, plan.write_svg(out), "not an earlier one");
  plan = small_plan();
  plan.arena_bytes = 1024;
  EXPECT_ERROR(InvalidArgumentError, plan.write_svg(out), "512 bytes at offset 1024");
  EXPECT_THAT(out.str(), IsEmpty());
}

}  // namespace
}  // namespace kiln::test
