#include "runtime/plan/passes/preparation.h"

#include "runtime/exec/planning_stop.h"
#include "runtime/exec/random_streams.h"
#include "runtime/exec/thread_pool.h"
#include "runtime/plan/program.h"
#include "runtime/tensor/buffer.h"

namespace kiln {
namespace {

// Before prepare, which may build tables in proportion to the sizes.
void check_size(std::size_t bytes, const TensorInfo* info, std::size_t limit) {
  if (bytes <= limit) return;
  throw ResourceExhaustedError(
      cat(info != nullptr ? cat("its ", info->dtype, " result of shape ", info->shape)
                          : "its working memory",
          " takes ", format_bytes(bytes), ", which is past the session's memory limit of ",
          format_bytes(limit)));
}

void check_views(const Instr& instr, const Preparation& preparation) {
  for (const Preparation::View& view : preparation.views) {
    if (view.offset + static_bytes(instr.outputs[view.output]->info) >
        static_bytes(instr.inputs[view.input]->info)) {
      throw InternalError("a view reaches past the end of its input");
    }
  }
}

}  // namespace

void Kernel::swap(Kernel& other) noexcept {
  std::swap(state_, other.state_);
  std::swap(run_, other.run_);
  std::swap(destroy_, other.destroy_);
  std::swap(bytes_, other.bytes_);
}

int PrepareContext::threads() const { return environment_.threads.size(); }

ScratchBlock PrepareContext::reserve_scratch(std::size_t bytes) {
  check_size(bytes, nullptr, environment_.memory_limit);
  const std::size_t offset = result_.scratch_bytes;
  result_.scratch_bytes += align_up(bytes);
  return {offset, 0};
}

ScratchBlock PrepareContext::reserve_worker_scratch(std::size_t bytes) {
  check_size(bytes, nullptr, environment_.memory_limit);
  return {reserve_scratch(align_up(bytes) * threads()).offset, align_up(bytes)};
}

void PrepareContext::allow_in_place(int output, int input) {
  result_.in_place.push_back({output, input});
}

void PrepareContext::view_of(int output, int input, std::size_t byte_offset) {
  const bool empty = output_shape(output).num_elements() == 0;
  result_.views.push_back({output, input, empty ? 0 : byte_offset});
}

void PrepareContext::sets_own_outputs() { result_.sets_own_outputs = true; }

std::shared_ptr<RandomStream> PrepareContext::random_stream(std::int64_t seed,
                                                            std::int64_t seed2) const {
  return environment_.streams.of(origin_, seed, seed2);
}

Kernel prepare_view(PrepareContext& context) {
  context.view_of(0, 0);
  return {};
}

Preparation prepare(const Instr& instr, const PlanEnvironment& environment) {
  check_planning_stop();
  Preparation preparation;
  try {
    if (instr.op->prepare == nullptr) throw InternalError(instr.op->name + " has no kernel");
    absl::InlinedVector<const TensorInfo*, 4> inputs;
    absl::InlinedVector<const TensorInfo*, 4> outputs;
    for (const Value* input : instr.inputs) inputs.push_back(&input->info);
    for (const Value* output : instr.outputs) {
      outputs.push_back(&output->info);
      check_size(static_bytes(output->info), &output->info, environment.memory_limit);
    }
    PrepareContext context({*instr.op, *instr.attrs, {inputs.data(), inputs.size()}},
                           {outputs.data(), outputs.size()}, environment, instr.origin,
                           preparation);
    preparation.kernel = instr.op->prepare(context);
    check_views(instr, preparation);
  } catch (Error& error) {
    name_node_in(error, instr.origin);
    throw;
  }
  return preparation;
}

}  // namespace kiln
