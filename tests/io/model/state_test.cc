// State in graphs that come in pieces: shared names, and copy_state().
#include <gmock/gmock.h>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "kiln/ops/lookup.h"
#include "tests/io/graph_text.h"
#include "tests/support/expect_error.h"

namespace kiln::test {
namespace {

void extend(const Graph& graph, const std::string& text) {
  extend_graph(graph, std::as_bytes(std::span(text)));
}

std::string handle(const std::string& name, const std::string& container = "",
                   const std::string& dtype = "DT_FLOAT") {
  return node(name, "VarHandleOp", {},
              attr("dtype", "type: " + dtype) + attr("shape", "shape {}") +
                  attr("shared_name", "s: 'w'") + attr("container", "s: '" + container + "'"));
}

Variable variable_in(const Graph& graph, const char* name) {
  return Variable(graph.get_tensor_by_name(name));
}

TEST(SharedNames, JoinVariablesAcrossPieces) {
  const Graph graph;
  extend(graph, handle("w"));
  extend(graph, handle("w_1") + handle("apart", "other"));
  extend(graph, handle("w_2", "", "DT_INT32"));
  extend(graph, constant("two", "float_val: 2") + node("set", "AssignVariableOp", {"w_1", "two"},
                                                       attr("dtype", "type: DT_FLOAT")));
  Session session(graph);
  session.run(graph.get_operation_by_name("set"));
  EXPECT_EQ(session.read(variable_in(graph, "w")).item<float>(), 2);
  EXPECT_FALSE(session.is_initialized(variable_in(graph, "apart")));
  EXPECT_EQ(graph.global_variables().size(), 2);
  EXPECT_ERROR(InvalidArgumentError, session.run(graph.get_operation_by_name("w_2")),
               "shared_name");
}

TEST(SharedNames, JoinTablesAcrossPieces) {
  const std::string types = attr("key_dtype", "type: DT_INT64") +
                            attr("value_dtype", "type: DT_INT64") + attr("shared_name", "s: 't'");
  const Graph graph;
  extend(graph, node("a", "HashTableV2", {}, types) +
                    constant("ids", "tensor_shape { dim { size: 1 } } int64_val: 7", "DT_INT64") +
                    node("fill", "LookupTableImportV2", {"a", "ids", "ids"}, ""));
  extend(graph, node("b", "HashTableV2", {}, types) + node("size", "LookupTableSizeV2", {"b"}, ""));
  Session session(graph);
  session.run(graph.get_operation_by_name("fill"));
  EXPECT_EQ(session.run(graph.get_tensor_by_name("size")).item<std::int64_t>(), 1);
}

TEST(SharedNames, OfAPieceThatFailedAreForgotten) {
  const Graph graph;
  graph.set_budget({.nodes = 1});
  EXPECT_THROW(extend(graph, handle("w") + placeholder("x")), ResourceExhaustedError);
  extend(graph, handle("w_1"));
  EXPECT_EQ(graph.get_operation_by_name("w_1").type(), "VarHandleOp");
}

struct Program {
  Graph graph;
  Variable w = ops::variable(ops::zeros(graph, {64}), {.name = "w"});
  Variable unset = ops::variable(ops::zeros(graph, {}), {.name = "unset"});
  Output step = ops::assign_add(w, ops::random_uniform(graph, {64}));
  LookupTable table = ops::static_hash_table(graph, Tensor::of<std::int64_t>({1}, {7}),
                                             Tensor::of<float>({1}, {3}), -1.0F);
  Output found = ops::lookup_table_find(table, Tensor::scalar<std::int64_t>(7));
  Session session{graph};
};

TEST(CopyState, HandsOverVariablesTablesAndRandomStreams) {
  Program from;
  from.session.initialize_only({from.w});
  from.session.run(from.graph.get_collection_ops("table_initializer"));
  from.session.run(from.step);
  Program to;
  to.session.write(to.unset, Tensor::scalar(5.0F));
  copy_state(from.session, to.session);
  EXPECT_EQ(to.session.read(to.w).data(), from.session.read(from.w).data());
  EXPECT_EQ(to.session.read(to.unset).item<float>(), 5);
  const Tensor next = from.session.run(from.step);
  from.session.close();
  EXPECT_EQ(to.session.run(to.step), next);
  EXPECT_EQ(to.session.run(to.found).item<float>(), 3);
}

TEST(CopyState, LeavesATableThatTheOtherSessionNeverFilled) {
  const Program from;
  Program to;
  to.session.initialize();
  copy_state(from.session, to.session);
  EXPECT_EQ(to.session.run(to.found).item<float>(), 3);
}

TEST(CopyState, SetsNothingIfAVariableHasNoPlace) {
  Program from;
  from.session.initialize();
  const Graph graph;
  const Variable w = ops::variable(ops::zeros(graph, {64}), {.name = "w"});
  Session to(graph);
  EXPECT_ERROR(NotFoundError, copy_state(from.session, to), "'unset'");
  ops::variable(ops::zeros(graph, {2}), {.name = "unset"});
  EXPECT_ERROR(InvalidArgumentError, copy_state(from.session, to), "no variable for float32 []");
  EXPECT_FALSE(to.is_initialized(w));
}

}  // namespace
}  // namespace kiln::test
