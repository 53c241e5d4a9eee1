// The RunContext that a Frame gives its kernels.
#pragma once

#include "runtime/exec/frame.h"

namespace kiln {

class FrameContext final : public RunContext {
 public:
  // `state` and `temporaries` are the frame's own, or a lane's. If this is inlined, GCC 12 reports
  // the pointer that the destructor takes back as dangling.
  [[gnu::noinline]] FrameContext(Frame& frame, RunState& state, Temporaries& temporaries);
  FrameContext(const FrameContext&) = delete;
  FrameContext& operator=(const FrameContext&) = delete;
  ~FrameContext() { run_state().running = caller_; }

  // For the few kernels that run a subgraph, or work on tensor lists. Every RunContext is one.
  static FrameContext& of(RunContext& run) { return static_cast<FrameContext&>(run); }
  RunState& run_state() const { return state_; }
  Temporaries& temporaries() const { return temporaries_; }
  const Frame& frame() const { return frame_; }
  // That of the branch or loop whose subgraph this frame runs; null for the run's own frame.
  const FrameContext* caller() const { return caller_; }
  // The call that is running; null before the first.
  const KernelCall* call() const { return call_; }
  // What this kernel keeps in this frame from run to run.
  template <class State>
  State& kernel_state() {
    std::unique_ptr<KernelState>& state = frame_.state_of(*call_);
    if (!state) state = std::make_unique<State>();
    return static_cast<State&>(*state);
  }

  void move_to(const KernelCall& call) {
    call_ = &call;
    const Address* inputs = frame_.plan_.addresses.data() + call.first_address;
    set_addresses(inputs, inputs + call.input_count, call.scratch_offset);
  }
  void perform(const SlotAction& action);
  // For a tensor of strings that a kernel makes but does not output, as an element of a list.
  void own_strings(Tensor& tensor) const;

  void parallel_for(std::int64_t count, FunctionRef<void(std::int64_t, int)> body) const override;
  Tensor take_input(int index) override;
  void set_output(int index, Tensor value) override;
  Tensor allocate_tensor(DType dtype, const Shape& shape) const override;

 private:
  Address updated_address(int index) const override;
  void allocate(int index, const Shape& shape) override;
  std::byte* borrow(std::int64_t count, std::size_t size, std::size_t alignment) override;
  Tensor copy_of(const TensorInfo& info, const void* elements) const;
  const TensorInfo& output_info(int index) const;

  Frame& frame_;
  RunState& state_;
  Temporaries& temporaries_;
  const FrameContext* const caller_;
  const KernelCall* call_ = nullptr;
};

}  // namespace kiln
