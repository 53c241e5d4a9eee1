#include "runtime/exec/direct_call.h"
#include "runtime/exec/past_limit.h"

#include <cstring>

#include "runtime/base/float_mode.h"
#include "runtime/exec/run_state.h"
#include "runtime/exec/thread_pool.h"
#include "runtime/op/key.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/tensor_access.h"

namespace kiln {
namespace {

// Base 0 is the scratch, and each input and output is a base of its own.
class DirectContext final : public RunContext {
 public:
  DirectContext(std::span<std::byte* const> bases, int inputs, const PlanEnvironment& environment)
      : RunContext(bases.data(), environment.threads.size()), environment_(environment) {
    for (std::uint32_t base = 1; base < bases.size(); ++base) addresses_.push_back({base});
    set_addresses(addresses_.data(), addresses_.data() + inputs, 0);
  }

  void parallel_for(std::int64_t count, FunctionRef<void(std::int64_t, int)> body) const override {
    environment_.threads.parallel_for(count, body);
  }
  Tensor take_input(int /*index*/) override { throw_needs_frame(); }
  void set_output(int /*index*/, Tensor /*value*/) override { throw_needs_frame(); }
  Tensor allocate_tensor(DType dtype, const Shape& shape) const override {
    return TensorAccess::uninitialized(dtype, shape);
  }

 private:
  [[noreturn]] static void throw_needs_frame() {
    throw InternalError("the kernel uses a whole tensor, which its op does not declare");
  }

  Address updated_address(int /*index*/) const override { throw_needs_frame(); }
  void allocate(int /*index*/, const Shape& /*shape*/) override {}  // Its shape was known.
  std::byte* borrow(std::int64_t count, std::size_t size, std::size_t /*alignment*/) override {
    const std::size_t bytes = byte_size(DType::kUInt8, {count, static_cast<std::int64_t>(size)});
    if (bytes > environment_.memory.limit()) throw_past_limit(environment_.memory, bytes);
    return temporaries_.emplace_back(Buffer::allocate(bytes)).get()->data();
  }

  const PlanEnvironment& environment_;
  absl::InlinedVector<Address, 8> addresses_;
  std::vector<BufferRef> temporaries_;
};

}  // namespace

bool can_call_directly(const SizedContext& context, const Preparation& preparation) {
  for (int i = 0; i < context.input_count(); ++i) {
    if (param_of(context.op(), i, context.input_count()).use == Param::Use::kTensor) return false;
  }
  for (int i = 0; i < context.output_count(); ++i) {
    if (!kPlainBytes.contains(context.output_dtype(i))) return false;
  }
  // More working memory than this should be charged for.
  return !preparation.sets_own_outputs &&
         preparation.scratch_bytes + preparation.heap_bytes <= 4 * kSmallTensorBytes;
}

std::vector<Tensor> call_directly(const SizedContext& context, const Preparation& preparation,
                                  const Node* origin, const PlanEnvironment& environment) {
  const BufferRef scratch = Buffer::allocate(preparation.scratch_bytes);
  absl::InlinedVector<std::byte*, 8> bases = {scratch.get()->data()};
  for (int i = 0; i < context.input_count(); ++i) {
    bases.push_back(TensorAccess::buffer(*context.value(i))->data());
  }
  std::vector<Tensor> outputs;
  for (int i = 0; i < context.output_count(); ++i) {
    outputs.push_back(
        TensorAccess::uninitialized(context.output_dtype(i), context.output_shape(i)));
    bases.push_back(TensorAccess::buffer(outputs.back())->data());
  }
  for (const auto& [output, input, offset] : preparation.views) {
    std::memcpy(outputs[output].mutable_data(), bases[1 + input] + offset,
                outputs[output].byte_size());
  }
  if (!preparation.kernel) return outputs;
  DirectContext run({bases.data(), bases.size()}, context.input_count(), environment);
  try {
    const FloatMode mode(FloatMode::Denormals::kFlushed);
    preparation.kernel(run);
  } catch (Error& error) {
    name_node_in(error, origin);
    throw;
  }
  return outputs;
}

}  // namespace kiln
