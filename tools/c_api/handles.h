// What the handles of kiln/c.h hold, where several files need to know.
#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "kiln/c.h"
#include "kiln/io.h"

namespace kiln::c_api {

// A graph, with the paths of the callers' source files, which must outlive it.
class SharedGraph {
 public:
  const Graph& graph() const { return graph_; }
  Location location(const char* file, int line);

 private:
  std::mutex mutex_;
  std::set<std::string, std::less<>> paths_;
  Graph graph_;
};

}  // namespace kiln::c_api

// NOLINTBEGIN(readability-identifier-naming): the names are C's.
struct kiln_names_t {
  std::vector<std::string> names;
};

struct kiln_tensor_t {
  explicit kiln_tensor_t(kiln::Tensor tensor);

  kiln::Tensor value;
  kiln_shape_t shape;
};

struct kiln_graph_t {
  std::shared_ptr<kiln::c_api::SharedGraph> shared;
};

struct kiln_session_t {
  std::shared_ptr<kiln::c_api::SharedGraph> shared;
  kiln::Session session;
};
// NOLINTEND(readability-identifier-naming)

namespace kiln::c_api {

kiln_shape_t to_c(const Shape& shape);
// Throws InvalidArgumentError for a name that is NULL or no variable's.
Variable variable_named(const Graph& graph, const char* name);

}  // namespace kiln::c_api
