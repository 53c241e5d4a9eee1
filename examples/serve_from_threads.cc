// Serves one session from many threads.
//
// The threads share one graph, one copy of the weights and one plan; each has only its own working
// memory. They need no lock, even while the weights are replaced: a run sees all of another run's
// writes, or none.
#include <kiln/kiln.h>

#include <chrono>
#include <future>
#include <iostream>
#include <vector>

namespace {

namespace layers = kiln::layers;
namespace ops = kiln::ops;
using kiln::Output;
using kiln::Tensor;

constexpr int kThreads = 8;
constexpr int kRequests = 2000;  // For each thread.
constexpr int kFeatures = 256;

struct Model {
  Model() {
    graph.set_random_seed(1);
    scores = ops::softmax(layers::dense(ops::relu(layers::dense(x, 256)), 10));
    // Stands for loading newer weights. Running it twice brings the old ones back.
    kiln::Targets writes;
    for (const kiln::Variable& weights : graph.global_variables()) {
      writes.push_back(ops::assign(weights, -weights));
    }
    update = ops::group(writes);
    graph.finalize();  // Now no handler can leak, on any thread.
  }

  kiln::Graph graph;
  Output x = ops::placeholder(graph, kiln::DType::kFloat32, {1, kFeatures}, {.name = "x"});
  Output scores;
  kiln::Operation update;
};

// A request, and its answer from either version of the weights.
struct Client {
  Tensor request;
  Tensor old_answer{};
  Tensor new_answer{};
};

// Returns how many answers were right.
int serve(kiln::Session& session, const Model& model, const Client& client) {
  // session.run() would do as well. A Step is faster, and belongs to one thread.
  kiln::Step step = session.prepare({.feeds = {model.x}, .fetches = {model.scores}});
  int right = 0;
  for (int i = 0; i < kRequests; ++i) {
    const Tensor& answer = step({client.request}, {.timeout_in_ms = 60'000})[0];
    if (answer == client.old_answer || answer == client.new_answer) ++right;
  }
  return right;
}

}  // namespace

int main() {
  const Model model;
  // The callers bring the parallelism, so each run stays on its caller's thread.
  kiln::Session session(model.graph, {.threads = 1});
  session.initialize();
  const auto update = [&] { session.run(model.update); };

  std::vector<Client> clients;
  for (int i = 1; i <= kThreads; ++i) {
    Client client{Tensor::full<float>({1, kFeatures}, static_cast<float>(i) / kThreads)};
    client.old_answer = session.run(model.scores, {{model.x, client.request}});
    update();
    client.new_answer = session.run(model.scores, {{model.x, client.request}});
    update();
    clients.push_back(client);
  }

  std::vector<std::future<int>> threads;
  for (const Client& client : clients) {
    threads.push_back(
        std::async(std::launch::async, [&] { return serve(session, model, client); }));
  }
  int updates = 0;
  int right = 0;
  for (std::future<int>& thread : threads) {
    do {
      update();
      ++updates;
    } while (thread.wait_for(std::chrono::milliseconds(5)) != std::future_status::ready);
    right += thread.get();
  }
  std::cout << right << " of " << kThreads * kRequests << " answers on " << kThreads
            << " threads were right, while the weights changed " << updates << " times.\n\n"
            << session.memory() << "\n";

  // A bad request fails alone.
  try {
    session.run(model.scores, {{model.x, Tensor::full<float>({1, 3}, 0)}});
  } catch (const kiln::InvalidArgumentError& error) {
    std::cout << "A bad request: " << error.what() << "\n";
  }
  std::cout << "After it, " << serve(session, model, clients[0]) << " more answers were right.\n";
}
