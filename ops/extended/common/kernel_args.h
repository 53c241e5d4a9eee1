// For ops whose work depends on their inputs' values, so that there is nothing to prepare. Such an
// op's kernel is one function, which finds the shapes and attributes beside the tensors:
//
//   void run_double_up(const KernelArgs& args) { ... args.output<float>(0, {2 * args.size(0)}) ...
//   } registry.add({..., .prepare = prepare_with_args<run_double_up>});
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "ops/common/index_view.h"
#include "runtime/op/op.h"

namespace kiln {

class KernelArgs {
 public:
  using Function = void (*)(const KernelArgs&);
  static Kernel kernel(const PrepareContext& context, Function function);

  RunContext& run() const { return run_; }
  const OpDef& op() const { return *planned_.op; }
  const Attrs& attrs() const { return planned_.attrs; }

  int input_count() const { return static_cast<int>(planned_.inputs.size()); }
  DType dtype(int index) const { return planned_.inputs[index].dtype; }
  const Shape& shape(int index) const { return planned_.inputs[index].shape; }
  std::int64_t size(int index) const { return shape(index).num_elements(); }
  template <class T = std::byte>
  const T* input(int index) const {
    return run_.input<T>(index);
  }
  // The elements of an int32 or int64 input. Those of an int32 one are a temporary copy.
  std::span<const std::int64_t> ints(int index) const;

  int output_count() const { return static_cast<int>(planned_.outputs.size()); }
  DType output_dtype(int index) const { return planned_.outputs[index].dtype; }
  // The output's memory, whether or not the shape rule knew its shape. Call it once an output.
  template <class T = std::byte>
  T* output(int index, const Shape& shape) const {
    return reinterpret_cast<T*>(output_bytes(index, shape));
  }
  // The same, filled with zeros.
  template <class T = std::byte>
  T* zeroed_output(int index, const Shape& shape) const {
    return reinterpret_cast<T*>(zeroed_output_bytes(index, shape));
  }
  // Makes the output a copy of `elements`, which have its dtype.
  void set_output(int index, const Shape& shape, const void* elements) const;
  // Makes an int32 or int64 output a vector of `values`. Refuses a value that does not fit.
  void set_ints_output(int index, std::span<const std::int64_t> values) const;

  // Uninitialized working memory, which lasts until the kernel ends.
  template <class T = std::int64_t>
  std::span<T> temporary(std::int64_t count) const {
    return run_.temporary<T>(count);
  }
  // The same for elements of any dtype.
  std::byte* temporary_bytes(std::int64_t count, std::size_t element_size) const;

 private:
  struct Described {
    DType dtype = DType::kInvalid;
    Shape shape{};
  };
  struct Planned {
    const OpDef* op = nullptr;
    Attrs attrs{};
    std::vector<Described> inputs{};
    std::vector<Described> outputs{};
  };

  KernelArgs(const Planned& planned, RunContext& run) : planned_(planned), run_(run) {}
  std::byte* output_bytes(int index, const Shape& shape) const;
  std::byte* zeroed_output_bytes(int index, const Shape& shape) const;

  const Planned& planned_;
  RunContext& run_;
};

template <KernelArgs::Function kFunction>
Kernel prepare_with_args(PrepareContext& context) {
  return KernelArgs::kernel(context, kFunction);
}

// Writes `count` copies of the `bytes` bytes at `value`.
void fill_with_copies(std::byte* target, std::int64_t count, const std::byte* value,
                      std::size_t bytes);

}  // namespace kiln
