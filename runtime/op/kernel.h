// An op's kernel, and the two contexts that it is written against.
//
// A kernel has two halves. The op's prepare function runs once for each plan, with every shape
// known: it chooses a method, asks for memory, and returns a Kernel. The Kernel then runs in every
// run, and only computes. It allocates nothing, and is const, as several threads may run it at
// once.
//
//   Kernel prepare_negate(PrepareContext& context) {
//     context.allow_in_place(0, 0);
//     return [count = context.shape(0).num_elements()](RunContext& run) {
//       for (std::int64_t i = 0; i < count; ++i) run.output<float>(0)[i] = -run.input<float>(0)[i];
//     };
//   }
#pragma once

#include <absl/container/inlined_vector.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "runtime/base/function_ref.h"
#include "runtime/op/infer.h"

namespace kiln {

class RunContext;

// The run half: any callable `void(RunContext&) const`. An empty kernel does nothing. Copies share
// the callable.
class Kernel {
 public:
  Kernel() = default;
  template <class Run>
    requires std::is_invocable_v<const Run&, RunContext&> && (!std::is_same_v<Run, Kernel>)
  Kernel(Run run)
      : Kernel(
            new Run(std::move(run)), sizeof(Run),
            [](const void* state, RunContext& context) {
              (*static_cast<const Run*>(state))(context);
            },
            [](const void* state) { delete static_cast<const Run*>(state); }) {}
  Kernel(const Kernel& other) noexcept;
  Kernel(Kernel&& other) noexcept = default;
  Kernel& operator=(const Kernel& other) noexcept;
  Kernel& operator=(Kernel&& other) noexcept = default;
  ~Kernel();

  explicit operator bool() const { return state_ != nullptr; }
  void operator()(RunContext& context) const { run_(state_.get(), context); }
  // The callable's own size; 0 for a copy, so that it counts once.
  std::size_t bytes() const { return bytes_; }

 private:
  Kernel(const void* state, std::size_t bytes, void (*run)(const void*, RunContext&),
         void (*destroy)(const void*));

  std::shared_ptr<const void> state_;
  void (*run_)(const void*, RunContext&) = nullptr;
  std::size_t bytes_ = 0;
};

// Working memory that lasts for one call of a kernel: aligned to 64 bytes, and not cleared.
struct ScratchBlock {
  std::size_t offset = 0;
  std::size_t worker_stride = 0;
};

// A random node's state in one session. It goes on across plans, and is saved in checkpoints.
struct RandomStream {
  std::atomic<std::uint64_t> seed = 0;  // The node's seeds, or fresh ones if both were 0.
  std::atomic<std::uint64_t> seed2 = 0;
  std::atomic<std::uint64_t> position = 0;  // A kernel reserves its blocks with fetch_add.
};

// All that an op's prepare function decided. The planner asks for it before it schedules, so the
// scheduler knows which outputs take no memory of their own.
struct Preparation {
  struct View {
    int output = 0;
    int input = 0;
    std::size_t offset = 0;
  };
  struct InPlace {
    int output = 0;
    int input = 0;
    bool operator==(const InPlace& other) const = default;
  };

  Kernel kernel;
  std::size_t scratch_bytes = 0;
  std::size_t table_bytes = 0;
  std::size_t state_bytes = 0;
  std::size_t heap_bytes = 0;
  bool sets_own_outputs = false;
  absl::InlinedVector<View, 1> views;
  absl::InlinedVector<InPlace, 2> in_place;
};

class PrepareContext : public SizedContext {
 public:
  // The workers that RunContext::parallel_for() may use.
  int threads() const { return threads_; }

  ScratchBlock reserve_scratch(std::size_t bytes);
  // One block for each worker.
  ScratchBlock reserve_worker_scratch(std::size_t bytes);

  // These tell the session's memory budget of what it cannot see: tables on the heap that the
  // Kernel holds, its state in each frame, and the most that another library allocates while it
  // runs.
  void holds_tables(std::size_t bytes) { result_.table_bytes += bytes; }
  void keeps_state(std::size_t bytes) { result_.state_bytes += bytes; }
  void allocates_in_run(std::size_t bytes);

  // Says that the kernel is still right if the output has the input's address. The planner does
  // that if they are equally large and nothing else needs the input. Inputs that are the same
  // tensor must all be allowed.
  void allow_in_place(int output, int input);
  // Says that the output is just the input's bytes from `byte_offset` on, so the kernel must not
  // write it. If that holds for every output, return an empty Kernel. An address is therefore only
  // sure to be aligned to its element's size.
  void view_of(int output, int input, std::size_t byte_offset = 0);
  // Says that the kernel makes every output itself, with RunContext::set_output().
  void sets_own_outputs();

  // This node's stream in this session, for a stateful op. The seeds count only the first time.
  virtual std::shared_ptr<RandomStream> random_stream(std::int64_t seed,
                                                      std::int64_t seed2) const = 0;
  // See SessionOptions::allow_file_ops.
  virtual bool allows_file_ops() const = 0;

 protected:
  // Throws ResourceExhaustedError for an output that is past the limit by itself, since prepare may
  // build tables in proportion to the sizes.
  PrepareContext(const SizedContext& context, int threads, std::size_t memory_limit,
                 Preparation& result);
  ~PrepareContext() = default;

 private:
  void check_size(std::size_t bytes, const TensorInfo* output) const;

  int threads_;
  std::size_t memory_limit_;
  Preparation& result_;
};

// Where a tensor is during a run: an offset from one of the run's base addresses.
struct Address {
  std::uint32_t base = 0;
  std::size_t offset = 0;
};

// The executor implements the virtual functions; see runtime/exec/frame_context.h.
// A kernel runs even if its tensors are empty; their addresses are then not null, but not readable.
class RunContext {
 public:
  template <class T = std::byte>
  const T* input(int index) const {
    return at<T>(inputs_[index]);
  }
  template <class T = std::byte>
  T* output(int index) const {
    return at<T>(outputs_[index]);
  }
  // The variable at input `index`, which the signature marks as updated(), to read and write. Check
  // everything first: a kernel that throws must leave it as it was.
  template <class T = std::byte>
  T* variable(int index) const {
    return at<T>(updated_address(index));
  }
  template <class T = std::byte>
  T* scratch(ScratchBlock block, int worker = 0) const {
    return at<T>({scratch_.base, scratch_.offset + block.offset + (block.worker_stride * worker)});
  }

  // Gives an output whose shape depends on data its memory, from the session's pool.
  template <class T = std::byte>
  T* allocate_output(int index, const Shape& shape) {
    allocate(index, shape);
    return output<T>(index);
  }

  // Working memory whose size depends on data: not cleared, from the session's pool, and good until
  // the kernel's outputs own their strings (see runtime/tensor/strings.h). Like all that allocates,
  // these must be called from the kernel's own thread.
  template <class T>
  std::span<T> temporary(std::int64_t count) {
    static_assert(std::is_trivially_destructible_v<T>);
    return {reinterpret_cast<T*>(borrow(count, sizeof(T), alignof(T))),
            static_cast<std::size_t>(count)};
  }
  // Room for the characters of a string that the kernel makes.
  std::span<char> keep_bytes(std::size_t count) {
    return temporary<char>(static_cast<std::int64_t>(count));
  }
  // A copy of `text` in such room.
  std::string_view keep(std::string_view text);

  // Calls `body(task, worker)` for each task in [0, count), with worker < threads(); no two calls
  // with one worker overlap. Each worker starts on its own contiguous share, then helps the others.
  // A hand-off costs under a microsecond while the run is busy. The first exception is thrown again
  // here. Results must not depend on which worker runs a task.
  virtual void parallel_for(std::int64_t count,
                            FunctionRef<void(std::int64_t, int)> body) const = 0;
  // Calls `body(begin, end, worker)` over [0, count): in one piece, on this thread, unless `count`
  // items of about `cycles_each` are worth sharing.
  void parallel_ranges(std::int64_t count, double cycles_each,
                       FunctionRef<void(std::int64_t, std::int64_t, int)> body) const;

  // For inputs of Param::Use::kTensor: the tensor, moved out of the run if nothing else needs it.
  virtual Tensor take_input(int index) = 0;
  // After PrepareContext::sets_own_outputs().
  virtual void set_output(int index, Tensor value) = 0;
  // An uninitialized tensor from the session's pool.
  virtual Tensor allocate_tensor(DType dtype, const Shape& shape) const = 0;

 protected:
  RunContext(std::byte* const* bases, int threads) : bases_(bases), threads_(threads) {}
  ~RunContext() = default;

  // Points the context at the tensors of the next kernel.
  void set_addresses(const Address* inputs, const Address* outputs, std::size_t scratch_offset) {
    inputs_ = inputs;
    outputs_ = outputs;
    scratch_.offset = scratch_offset;
  }
  Address input_address(int index) const { return inputs_[index]; }
  Address output_address(int index) const { return outputs_[index]; }

 private:
  template <class T>
  T* at(Address address) const {
    return reinterpret_cast<T*>(bases_[address.base] + address.offset);
  }
  virtual Address updated_address(int index) const = 0;
  virtual void allocate(int index, const Shape& shape) = 0;
  virtual std::byte* borrow(std::int64_t count, std::size_t size, std::size_t alignment) = 0;

  std::byte* const* bases_;
  int threads_;
  const Address* inputs_ = nullptr;
  const Address* outputs_ = nullptr;
  Address scratch_;
};

// The prepare half of an op whose output is input 0 under another shape.
Kernel prepare_view(PrepareContext& context);

}  // namespace kiln
