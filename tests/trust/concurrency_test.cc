// Eight threads run one session, with mixed shapes and scratch graphs, while another writes its
// variables and saves them.
#include <algorithm>
#include <atomic>
#include <thread>

#include "kiln/io.h"
#include "kiln/kiln.h"
#include "tests/io/files.h"

namespace kiln::test {
namespace {

constexpr int kReaders = 8;
constexpr std::int64_t kSide = 128;

bool is_uniform(const Tensor& tensor, float value) {
  return std::ranges::all_of(tensor.values<float>(), [&](float item) { return item == value; });
}

// Both variables hold one whole number everywhere, and every write keeps it so.
class Concurrency : public FolderTest {
 protected:
  Concurrency() {
    graph_.finalize();
    session_.initialize();
  }

  // One run of a kind that depends on `turn`. Returns whether it saw the variables whole.
  bool read(Step& step, int turn) {
    const Tensor ones = Tensor::full({1 + (turn % 7 * 9), kSide}, 1.0F);
    std::vector<Tensor> seen;
    if (turn % 3 == 0) {
      seen = session_.run({product_, bias_}, {{x_, ones}});
    } else if (turn % 3 == 1) {
      seen = step({ones});
    } else {
      const Scratch scratch(graph_);
      const Output again = ops::matmul(scratch(x_), weights_, {.transpose_b = true});
      seen = session_.run({again, bias_}, {{x_, ones}});
    }
    const float value = seen[1].values<float>()[0];
    return is_uniform(seen[1], value) && is_uniform(seen[0], value * kSide);
  }

  // Returns whether what it saved was whole.
  bool write(int turn) {
    session_.run(increment_);
    session_.write(unrelated_, Tensor::full({kSide}, static_cast<float>(turn)));
    if (turn % 8 != 0) return true;
    const Path prefix = saver_.save(session_, at("model"), {.write_meta_graph = false});
    const NamedTensors saved = read_checkpoint(prefix);
    session_.run(increment_);
    saver_.restore(session_, prefix);
    const float value = saved.at("bias").values<float>()[0];
    return is_uniform(saved.at("bias"), value) && is_uniform(saved.at("weights"), value);
  }

  // Calls `action(turn)` until it has had enough turns or the session closes, and counts the
  // faults.
  std::jthread start(int turns, std::function<bool(int)> action) {
    return std::jthread([this, turns, action = std::move(action)] {
      try {
        for (int turn = 0; turn < turns; ++turn, ++turns_taken_) faults_ += action(turn) ? 0 : 1;
      } catch (const CancelledError&) {
        ++stopped_;
      } catch (const FailedPreconditionError&) {
        ++stopped_;
      }
    });
  }

  std::vector<std::jthread> start_all(int turns) {
    std::vector<std::jthread> threads;
    for (int reader = 0; reader < kReaders; ++reader) {
      auto step = std::make_shared<Step>(session_.prepare({{x_}, {product_, bias_}}));
      threads.push_back(start(turns, [=, this](int turn) { return read(*step, turn + reader); }));
    }
    threads.push_back(start(turns, [this](int turn) { return write(turn); }));
    threads.push_back(start(turns, [this](int) {
      session_.run(increment_);
      return session_.memory().plan_count <= 4;
    }));
    return threads;
  }

  Graph graph_;
  Output x_ = ops::placeholder(graph_, DType::kFloat32, {kAny, kSide});
  Variable weights_ = ops::variable(ops::zeros(graph_, {kSide, kSide}), {.name = "weights"});
  Variable bias_ = ops::variable(ops::zeros(graph_, {kSide, kSide}), {.name = "bias"});
  Variable unrelated_ = ops::variable(ops::zeros(graph_, {kSide}));
  Output product_ = ops::matmul(x_, weights_);
  Targets increment_ = {ops::assign_add(weights_, ops::ones(graph_, {kSide, kSide})),
                        ops::assign_add(bias_, ops::ones(graph_, {kSide, kSide}))};
  Saver saver_{graph_};
  // So few plans that they are dropped while other threads run them.
  Session session_{graph_, {.max_plans = 4}};
  std::atomic<int> turns_taken_ = 0;
  std::atomic<int> faults_ = 0;
  std::atomic<int> stopped_ = 0;
};

TEST_F(Concurrency, NoRunOrSaveSeesAHalfWrittenVariable) {
  constexpr int kTurns = 200;
  start_all(kTurns);
  EXPECT_EQ(turns_taken_, (kReaders + 2) * kTurns);
  EXPECT_EQ(faults_, 0);
  EXPECT_GE(session_.read(bias_).values<float>()[0], kTurns);
}

TEST_F(Concurrency, CloseStopsEveryThreadAndFreesEverything) {
  std::vector<std::jthread> threads = start_all(std::numeric_limits<int>::max());
  while (turns_taken_ < 300 && stopped_ == 0) std::this_thread::yield();
  session_.close();
  threads.clear();
  EXPECT_EQ(stopped_, kReaders + 2);
  EXPECT_EQ(faults_, 0);
  const SessionMemory memory = session_.memory();
  EXPECT_EQ(memory.variables + memory.arenas + memory.packed_weights + memory.plans, 0);
}

}  // namespace
}  // namespace kiln::test
