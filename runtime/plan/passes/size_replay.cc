#include "runtime/plan/passes/size_replay.h"

#include <algorithm>
#include <cstring>

#include "runtime/plan/invariance.h"
#include "runtime/plan/passes/fold.h"
#include "runtime/tensor/buffer.h"
#include "runtime/tensor/tensor_ints.h"

namespace kiln {
namespace {

// The schedule and the fused chains were chosen for the traced sizes. They are right at any size,
// but take little memory only at similar ones.
constexpr std::int64_t kMostSizeRatio = 8;

// Unlike ==, this tells -0 from 0.
bool have_same_bits(const Tensor& a, const Tensor& b) {
  if (a.data() == b.data()) return true;
  if (a.dtype() == DType::kString) return a == b;
  return std::memcmp(a.data(), b.data(), a.byte_size()) == 0;
}

}  // namespace

SizeReplay::SizeReplay(const PlanEnvironment& environment, SizeSteps steps)
    : environment_(environment), steps_(std::move(steps)), is_defined_(steps_.forms.size()) {
  infos_.reserve(steps_.forms.size());
  for (const SizeSteps::Form& form : steps_.forms) infos_.push_back(form.info);
}

std::size_t SizeReplay::bytes() const {
  return steps_.bytes() + heap_bytes(infos_.size() * sizeof(TensorInfo));
}

bool SizeReplay::has_similar_sizes(std::span<const TensorInfo> inputs) const {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto [least, most] =
        std::minmax({steps_.forms[steps_.input_forms[i]].info.shape.num_elements(),
                     inputs[i].shape.num_elements()});
    if (least > 0 && most / least > kMostSizeRatio) return false;
  }
  return true;
}

bool SizeReplay::bind(std::int64_t size, std::int64_t now) {
  for (const auto& [known, known_now] : sizes_) {
    if (known == size || known_now == now) return known == size && known_now == now;
  }
  const auto is_fixed = [&](std::int64_t number) {
    return std::ranges::binary_search(steps_.fixed_sizes, number);
  };
  if (is_fixed(size) || is_fixed(now)) return size == now;
  sizes_.emplace_back(size, now);
  return true;
}

std::int64_t SizeReplay::new_size(std::int64_t size) const {
  for (const auto& [known, now] : sizes_) {
    if (known == size) return now;
  }
  if (std::ranges::binary_search(steps_.fixed_sizes, size)) return size;
  throw InternalError(cat("a rewrite that follows sizes has used ", size, ", which is no size"));
}

Shape SizeReplay::new_shape(const Shape& shape) const {
  Shape now = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) now.set(axis, new_size(shape[axis]));
  return now;
}

void SizeReplay::resize(const Attrs& traced, Attrs& resized) const {
  for (const Attr& attr : traced) {
    if (attr.value.kind() == AttrValue::Kind::kShape) {
      resized.set(attr.name, new_shape(attr.value.as_shape()));
    } else if (attr.value.kind() == AttrValue::Kind::kObject) {
      auto object = attr.value.as_object()->resized([&](std::int64_t n) { return new_size(n); });
      if (object) resized.set(attr.name, std::move(object));
    }
  }
}

bool SizeReplay::define(int form, const TensorInfo& info) {
  const TensorInfo& traced = steps_.forms[form].info;
  TensorInfo& now = infos_[form];
  if (info.dtype != traced.dtype || info.is_list() != traced.is_list() || info.partial_ints ||
      info.shape.rank() != traced.shape.rank() || (traced.value && !info.value)) {
    return false;
  }
  if (is_defined_[form]) {
    return info.shape == now.shape && (!traced.value || have_same_bits(*info.value, *now.value));
  }
  for (int axis = 0; axis < info.shape.rank(); ++axis) {
    if (!bind(traced.shape[axis], info.shape[axis])) return false;
  }
  is_defined_[form] = true;
  now.shape = info.shape;
  if (traced.value) now.value = info.value;
  return bind(traced.shape.num_elements(), info.shape.num_elements());
}

bool SizeReplay::replay_op(const SizeSteps::Step& step) {
  absl::InlinedVector<const TensorInfo*, 4> infos;
  for (const int form : step.inputs) {
    if (!is_defined_[form]) return false;
    infos.push_back(&infos_[form]);
  }
  Attrs resized;
  if (step.op->traits.internal) resize(step.attrs, resized = step.attrs);
  const Attrs& attrs = step.op->traits.internal ? resized : step.attrs;
  const OpContext context(*step.op, attrs, {infos.data(), infos.size()});
  std::vector<TensorInfo> outputs =
      infer_results(*step.op, attrs, {infos.data(), infos.size()}, &environment_);
  if (outputs.size() != step.outputs.size() ||
      folding_of(environment_, context, outputs) != step.folding ||
      (step.outgrows && *step.outgrows != outgrows_inputs(context, outputs))) {
    return false;
  }
  if (step.folding == Folding::kByKernel) {
    std::ranges::transform(evaluate(environment_, context, outputs, step.origin), outputs.begin(),
                           TensorInfo::of_constant);
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (!define(step.outputs[i], outputs[i])) return false;
  }
  return true;
}

bool SizeReplay::replay(const SizeSteps::Step& step) {
  using Kind = SizeSteps::Step::Kind;
  if (step.kind == Kind::kOp) return replay_op(step);
  const Shape traced(step.sizes);
  const Shape now = new_shape(traced);
  if (step.kind == Kind::kProduct) return bind(traced.num_elements(), now.num_elements());
  return define(step.outputs[0], TensorInfo::of_constant(narrowest_ints(now.dims())));
}

bool SizeReplay::guards_hold() const {
  for (const auto& [rule, shapes, parameters, answer] : steps_.size_guards) {
    absl::InlinedVector<Shape, 3> now;
    for (const Shape& shape : shapes) now.push_back(new_shape(shape));
    if (rule({now.data(), now.size()}, parameters) != answer) return false;
  }
  return std::ranges::all_of(steps_.constant_guards, [&](const SizeSteps::ConstantGuard& guard) {
    return guard.test(*infos_[guard.form].value, guard.parameter) == guard.answer;
  });
}

bool SizeReplay::run(std::span<const TensorInfo> inputs) {
  if (!has_similar_sizes(inputs)) return false;
  sizes_.clear();
  for (std::size_t form = 0; form < infos_.size(); ++form) {
    is_defined_[form] = steps_.forms[form].fixed;
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const int form = steps_.input_forms[i];
    if (!inputs[i].value != !infos_[form].value || !define(form, inputs[i])) return false;
  }
  return std::ranges::all_of(steps_.steps, [&](const auto& step) { return replay(step); }) &&
         std::ranges::find(is_defined_, false) == is_defined_.end() && guards_hold();
}

}  // namespace kiln
