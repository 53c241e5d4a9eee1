// mpi_trainer FOLDER [kill|throw|end|stall]: trains with dropout and shuffled batches, from the
// last checkpoint in FOLDER, and prints a hash of the weights. With a fault, rank 1 meets it at
// step 13.
#include <kiln/io.h>
#include <kiln/kiln.h>
#include <kiln/mpi.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <numeric>

namespace ops = kiln::ops;

int main(int argc, char** argv) try {
  const std::filesystem::path folder = argv[1];
  const std::string fault = argc > 2 ? argv[2] : "";
  const kiln::mpi::Job job({.timeout_in_ms = fault == "stall" ? 1000 : 0});

  kiln::Tensor examples(kiln::DType::kFloat32, {36, 4});
  std::iota(examples.mutable_values<float>().begin(), examples.mutable_values<float>().end(), 0);
  const kiln::Graph graph;
  graph.set_random_seed(1);
  const kiln::train::Batcher batcher(
      graph, {examples},
      {.batch_size = 6, .epochs = 4, .num_shards = job.size(), .shard = job.rank()});
  const kiln::Output x = ops::placeholder(graph, kiln::DType::kFloat32, {kiln::kAny, 4});
  const kiln::Output y = ops::dropout(kiln::layers::dense(x, 8), 0.5);
  const kiln::Variable global_step = kiln::train::get_or_create_global_step(graph);
  kiln::train::Adam adam;
  const kiln::Operation update = kiln::mpi::DistributedOptimizer(adam).minimize(
      ops::reduce_mean(ops::square(y)), {.global_step = global_step});
  graph.finalize();

  const kiln::Saver saver(graph);
  kiln::Session session(graph, {.threads = 1});
  session.initialize();
  if (job.rank() == 0 && kiln::latest_checkpoint(folder)) saver.restore(session, folder);
  job.broadcast_variables(session);
  auto step = session.read(global_step).item<std::int64_t>();
  if (job.rank() == 0) std::cout << job.size() << " from step " << step << std::endl;

  kiln::train::BatchStream batches = batcher.stream(session);
  while (const kiln::train::Batch* batch = batches.next()) {
    if (step == 13 && job.rank() == 1) {
      if (fault == "kill") std::raise(SIGKILL);
      if (fault == "throw") throw std::runtime_error("bad data");
      if (fault == "end") return 0;
      if (fault == "stall") pause();
    }
    session.run(update, {{x, batch->tensors[0]}});
    if (++step % 5 == 0 && job.rank() == 0) saver.save(session, folder / "model", {step});
  }
  const kiln::Tensor weights = session.read(graph.trainable_variables()[0]);
  const std::string_view bytes(static_cast<const char*>(weights.data()), weights.byte_size());
  if (job.rank() == 0) std::cout << "weights " << std::hash<std::string_view>()(bytes) << "\n";
} catch (const std::exception& error) {
  std::cerr << std::string(error.what()) + "\n";
  return 1;
}
