// What the tests of importing and exporting graphs share.
#pragma once

#include <string>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"

namespace kiln::test {

inline void expect_near(const Tensor& got, const Tensor& want) {
  ASSERT_EQ(got.shape(), want.shape());
  const auto wanted = want.values<float>();
  const auto values = got.values<float>();
  for (std::size_t i = 0; i < values.size(); ++i) EXPECT_NEAR(values[i], wanted[i], 1e-4) << i;
}

class Graphs : public FolderTest {
 protected:
  Model import(const std::string& text, const ImportOptions& options = {},
               Location where = Location::here()) {
    return import_graph_def(graph_, put(at("model.pb"), text), options, where);
  }
  const Graph& graph() const { return graph_; }

  static Tensor y_for(const Model& model, const Tensor& x, const char* input = "x") {
    return Session(model.tensor("y").graph()).run(model.tensor("y"), {{model.tensor(input), x}});
  }
  std::string exported_text(const Graph& graph) const {
    export_graph_def(graph, at("out.pbtxt"), {.as_text = true});
    return bytes_in(at("out.pbtxt"));
  }

 private:
  Graph graph_;
};

}  // namespace kiln::test
