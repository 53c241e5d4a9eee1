#include "bench/blowup/patterns.h"

#include <kiln/io.h>

#include <filesystem>
#include <memory>
#include <random>
#include <string>
#include <system_error>
#include <thread>

#include "bench/models.h"

namespace kiln::bench {
namespace {

// The three forms of a loop that runs `expression(base)`.
Body expression_loop(Form form, const Output& base, const Feeds& feeds,
                     const std::function<Output(const Output&)>& expression) {
  if (form == Form::kLeaking) {
    return [=](Session& session) { return session.run(expression(base), feeds); };
  }
  if (form == Form::kScratch) {
    return [=](Session& session) {
      const Scratch scratch(session.graph());
      return session.run(expression(scratch(base)), feeds);
    };
  }
  return
      [feeds, hoisted = expression(base)](Session& session) { return session.run(hoisted, feeds); };
}

// The two forms of a loop whose body builds: in the graph itself, or in a scratch on top of it.
Body building_loop(Form form, const std::function<Tensor(Session&, const Graph&)>& body) {
  if (form == Form::kLeaking) {
    return [=](Session& session) { return body(session, session.graph()); };
  }
  return [=](Session& session) { return body(session, Scratch(session.graph())); };
}

Body add(const Graph& graph, Form form) {
  const Variable a = weights(graph, {100, 1000});
  const Variable b = weights(graph, {100, 1000});
  return expression_loop(form, a, {}, [b](const Output& a) { return a + b; });
}

Body postprocess(const Graph& graph, Form form) {
  const Feed image = input(graph, {1, 64, 64, 3});
  const Output logits = conv_layer(conv_layer(image.tensor, 16, 2), 21, 2);
  return expression_loop(form, logits, {image}, [](const Output& logits) {
    return ops::argmax(ops::resize_bilinear(logits, {64, 64}, {.align_corners = true}), 3);
  });
}

Body gram(const Graph& graph, Form form) {
  const Feed image = input(graph, {1, 32, 32, 3});
  const Output features = ops::reshape(conv_layer(image.tensor, 32), {-1, 32});
  if (form == Form::kFinalized) {
    return [image, hoisted = ops::matmul(features, features, {.transpose_a = true})](
               Session& session) { return session.run(hoisted, {image}); };
  }
  return building_loop(form, [=](Session& session, const Graph& target) {
    const Output rows = ops::constant(target, session.run(features, {image}));
    return session.run(ops::matmul(rows, rows, {.transpose_a = true}));
  });
}

Body assign(const Graph& graph, Form form) {
  const Feed x = input(graph, {1, 256});
  const Variable w = weights(graph, {256, 128});
  const Output y = ops::matmul(x.tensor, w);
  // Stands for weights that arrive from elsewhere, so each iteration has a tensor of its own.
  const auto next_weights = [source = noise(w.shape())] {
    return Tensor::of<float>(source.shape(), source.values<float>());
  };
  if (form == Form::kFinalized) {
    return [=](Session& session) {
      session.write(w, next_weights());
      return session.run(y, {x});
    };
  }
  return building_loop(form, [=](Session& session, const Graph& target) {
    session.run(ops::assign(w, ops::constant(target, next_weights())).op());
    return session.run(y, {x});
  });
}

// A frozen classifier from "x" to "scores", in a temporary file.
class ModelFile {
 public:
  ModelFile() {
    const Graph graph;
    const Output x = ops::placeholder(graph, DType::kFloat32, {1, 256}, {.name = "x"});
    const Output hidden = ops::relu(ops::matmul(x, noise({256, 128}, 0.1F)));
    ops::softmax(ops::matmul(hidden, noise({128, 10}, 0.1F)), {.name = "scores"});
    export_graph_def(graph, path_);
  }
  ModelFile(const ModelFile&) = delete;
  ModelFile& operator=(const ModelFile&) = delete;
  ~ModelFile() {
    std::error_code ignored;
    std::filesystem::remove(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_ = std::filesystem::temp_directory_path() /
                                ("kiln-blowup-" + std::to_string(std::random_device()()) + ".pb");
};

Body reimport(const Graph& graph, Form form) {
  const auto file = std::make_shared<const ModelFile>();
  const auto predict = [x = noise({1, 256})](Session& session, const Model& model) {
    return session.run(model.tensor("scores:0"), {{model.tensor("x:0"), x}});
  };
  if (form == Form::kFinalized) {
    return [predict, model = import_graph_def(graph, file->path())](Session& session) {
      return predict(session, model);
    };
  }
  return building_loop(form, [=](Session& session, const Graph& target) {
    return predict(session, import_graph_def(target, file->path()));
  });
}

Body fetch_sets(const Graph& graph, Form /*form*/) {
  const Feed x = input(graph, {8, 64});
  const Output hidden = ops::relu(ops::matmul(x.tensor, weights(graph, {64, 64})));
  std::vector<Output> heads(32);
  for (Output& head : heads) head = ops::matmul(hidden, weights(graph, {64, 10}));
  return [=, engine = std::mt19937()](Session& session) mutable {
    std::vector<Output> fetches = {hidden};
    for (const Output& head : heads) {
      if (engine() % 4 == 0) fetches.push_back(head);
    }
    return session.run(fetches, {x})[0];
  };
}

Body batch_sizes(const Graph& graph, Form /*form*/) {
  constexpr std::int64_t kMaxBatch = 1000;
  const Output x = ops::placeholder(graph, DType::kFloat32, {kAny, 64});
  const Output hidden = ops::relu(ops::matmul(x, weights(graph, {64, 64})));
  const Output scores = ops::softmax(ops::matmul(hidden, weights(graph, {64, 10})));
  return [=, engine = std::mt19937()](Session& session) mutable {
    const std::int64_t batch = 1 + (static_cast<std::int64_t>(engine()) % kMaxBatch);
    return session.run(scores, {{x, Tensor::full({batch, 64}, 1.0F)}});
  };
}

// The mask depends only on the length, so the planner computes it, once for each.
Body folded_masks(const Graph& graph, Form /*form*/) {
  const Output x = ops::placeholder(graph, DType::kFloat32, {kAny, 4});
  const Output positions = ops::range(0, ops::gather(ops::shape(x), 0));
  const Output is_earlier = ops::reshape(positions, {-1, 1}) >= ops::reshape(positions, {1, -1});
  const Output sums = ops::matmul(ops::cast(is_earlier, DType::kFloat32), x);
  return [=, engine = std::mt19937()](Session& session) mutable {
    const std::int64_t length = 1 + (static_cast<std::int64_t>(engine()) % 500);
    return session.run(sums, {{x, Tensor::full({length, 4}, 1.0F)}});
  };
}

// The feeds keep their shapes, but the number of rows that pass is new nearly every time.
Body data_shapes(const Graph& graph, Form /*form*/) {
  const Feed x = input(graph, {4000, 8});
  const Output threshold = ops::placeholder(graph, DType::kFloat32, {});
  const Output passed = ops::boolean_mask(x.tensor, ops::reduce_sum(x.tensor, 1) > threshold);
  const Output total = ops::reduce_sum(ops::tanh(ops::matmul(passed, weights(graph, {8, 8}))));
  return [=, engine = std::mt19937()](Session& session) mutable {
    const float drawn = std::normal_distribution<float>(0, 3)(engine);
    return session.run(total, {x, {threshold, Tensor::scalar(drawn)}});
  };
}

// Every 200th iteration, 16 threads run at once, and each needs an arena.
Body thread_bursts(const Graph& graph, Form /*form*/) {
  const Feed x = input(graph, {256, 8});
  const Output total = ops::reduce_sum(attend(x.tensor, x.tensor, x.tensor));
  return [=, iteration = 0](Session& session) mutable {
    const auto serve = [&] {
      for (int request = 0; request < 50; ++request) session.run(total, {x});
    };
    std::vector<std::jthread> burst(++iteration % 200 == 100 ? 16 : 0);
    for (std::jthread& thread : burst) thread = std::jthread(serve);
    return session.run(total, {x});
  };
}

Body gradient(const Graph& graph, Form form) {
  const Feed x = input(graph, {32, LabelledNet::kFeatures});
  const LabelledNet net(graph, 1, 64);
  return expression_loop(form, net.cost(x.tensor), {x}, [net](const Output& cost) {
    return gradients(cost, {net.first_layer()})[0];
  });
}

Body unrolled_cost(const Graph& graph, Form form) {
  const Feed x = input(graph, {32, LabelledNet::kFeatures});
  const LabelledNet net(graph, 10, 64);
  return expression_loop(form, x.tensor, {x}, [net](const Output& x) { return net.cost(x); });
}

}  // namespace

std::string_view name_of(Form form) {
  return form == Form::kLeaking ? "leaking" : form == Form::kFinalized ? "finalized" : "scratch";
}

const std::vector<Pattern>& patterns() {
  static const std::vector<Pattern> kPatterns = {
      {"add", "a + b in the loop", add},
      {"postprocess", "Post-processing built per image", postprocess},
      {"gram", "A fetched tensor made a constant", gram},
      {"assign", "assign(constant) every step", assign},
      {"reimport", "A model imported per prediction", reimport},
      {"fetch_sets", "Ever new fetch sets", fetch_sets, {Form::kFinalized}},
      {"batch_sizes", "Ever new batch sizes", batch_sizes, {Form::kFinalized}},
      {"folded_masks", "Constants folded for each shape", folded_masks, {Form::kFinalized}},
      {"data_shapes", "Ever new data-dependent shapes", data_shapes, {Form::kFinalized}},
      {"thread_bursts", "Bursts of threads", thread_bursts, {Form::kFinalized}},
      {"gradient", "A gradient rebuilt every step", gradient},
      {"unrolled_cost", "A ten-branch cost rebuilt every step", unrolled_cost},
  };
  return kPatterns;
}

const Pattern& find_pattern(std::string_view name) {
  for (const Pattern& pattern : patterns()) {
    if (pattern.name == name) return pattern;
  }
  throw NotFoundError("There is no pattern named '" + std::string(name) + "'.");
}

Loop::Loop(const Pattern& pattern, Form form, OnGrowth on_growth, std::size_t max_plan_bytes)
    : body_(pattern.build(graph_, form)),
      session_(graph_, {.on_growth = on_growth, .threads = 1, .max_plan_bytes = max_plan_bytes}) {
  if (form != Form::kLeaking) graph_.finalize();
  // An import warns through the graph, whatever its sessions' options are.
  if (on_growth == OnGrowth::kAllow) graph_.set_warning_handler({});
  session_.initialize();
}

}  // namespace kiln::bench
