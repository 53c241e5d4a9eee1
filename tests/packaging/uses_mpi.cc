// Two ranks fit one number to examples of which each sees a part.
#include <kiln/kiln.h>
#include <kiln/mpi.h>

#include <cmath>
#include <iostream>

namespace ops = kiln::ops;

int main() {
  const kiln::Tensor examples = kiln::Tensor::of<float>({5}, {1, 2, 3, 4, 10});

  const kiln::mpi::Job job;
  const kiln::Graph graph;
  const kiln::train::Batcher batcher(
      graph, {examples},
      {.batch_size = 5, .epochs = 50, .num_shards = job.size(), .shard = job.rank()});
  const kiln::Output x = ops::placeholder(graph, kiln::DType::kFloat32, {kiln::kAny});
  const kiln::Variable mean = ops::variable(ops::random_normal(graph, kiln::Shape{}));
  const kiln::Output loss = ops::reduce_mean(ops::square(x - mean));

  kiln::train::GradientDescent descent({.learning_rate = 0.25});
  kiln::mpi::DistributedOptimizer optimizer(descent, {.weight = ops::size_along(x, 0)});
  const kiln::Operation update = optimizer.minimize(loss);
  graph.finalize();

  kiln::Session session(graph);
  session.initialize();
  job.broadcast_variables(session);
  kiln::Step step = session.prepare({.feeds = {x}, .targets = {update}});
  kiln::train::BatchStream batches = batcher.stream(session);
  while (const kiln::train::Batch* batch = batches.next()) step(batch->tensors);

  const auto found = session.read(mean).item<float>();
  if (job.size() == 2 && std::abs(found - 4) < 1e-5) return 0;
  std::cerr << job.size() << " ranks found the mean " << found << ", where two should find 4.\n";
  return 1;
}
