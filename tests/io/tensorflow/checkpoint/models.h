// What the tests of checkpoints share.
#pragma once

#include <string>
#include <vector>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"

namespace kiln::test {

// From this folder's make_fixtures.py.
inline Path saver_fixture(const Path& name) { return "io/tensorflow/checkpoint/fixtures" / name; }

inline Tensor ones() { return Tensor::full<float>({1, 4}, 1); }
// What every model of the fixtures gives for ones().
inline Tensor scores() { return Tensor::of<float>({1, 2}, {22, 36}); }

// A graph that collects its warnings.
struct Watched {
  Watched() {
    graph.set_warning_handler([this](const std::string& message) { warnings.push_back(message); });
  }
  Watched(const Watched&) = delete;
  Watched& operator=(const Watched&) = delete;

  std::vector<std::string> warnings;
  Graph graph;
};

struct Loaded : Watched {
  explicit Loaded(const Path& path, const ImportOptions& options = {})
      : model(import_model(graph, path, options)) {
    graph.finalize();
  }
  Tensor y() { return session.run(model.tensor("y"), {{model.tensor("x"), ones()}}); }
  Tensor restored_y() {
    model.restore(session);
    return y();
  }

  Model model;
  Session session{graph};
};

// One variable, "count", to save with any value.
struct Counter : Watched {
  Path save(int value, const Path& prefix, const SaveOptions& options = {}) {
    session.write(count, Tensor::full<int>({1000}, value));
    return Saver(graph).save(session, prefix, options);
  }
  int restore(const Path& checkpoint) {
    warnings.clear();
    Saver(graph).restore(session, checkpoint);
    return session.read(count).values<int>()[999];
  }

  Variable count =
      ops::variable(ops::constant(graph, Tensor::full<int>({1000}, 0)), {.name = "count"});
  Session session{graph};
};

// Matches a list of one warning, which has all these parts.
template <class... Parts>
auto one_warning(const Parts&... parts) {
  return testing::ElementsAre(testing::AllOf(testing::HasSubstr(parts)...));
}

}  // namespace kiln::test
