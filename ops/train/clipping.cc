// Clipping tensors and gradients by their global norm.
#include "kiln/train/clipping.h"

#include "kiln/operators.h"
#include "kiln/ops/math.h"
#include "kiln/ops/reductions.h"
#include "ops/common/builder.h"
#include "ops/train/support.h"

namespace kiln {

Output ops::global_norm(const OperandList& t_list, const OpOptions& options, Location where) {
  require(t_list.size() > 0, where.to_string(), ": global_norm needs a tensor");
  const Composite composite("global_norm", t_list, options.name, where);
  std::vector<Output> halves;
  for (const Operand& tensor : t_list) {
    halves.push_back(cast(l2_loss(composite.tensor(tensor)), dtype_of(t_list[0])));
  }
  return composite.result(sqrt(add_n(halves) * 2));
}

ops::ClippedTensors ops::clip_by_global_norm(const OperandList& t_list, const Operand& clip_norm,
                                             const OpOptions& options, Location where) {
  require(t_list.size() > 0, where.to_string(), ": clip_by_global_norm needs a tensor");
  OperandList inputs = t_list;
  inputs.push_back(clip_norm);
  const Composite composite("clip_by_global_norm", inputs, options.name, where);
  ClippedTensors result;
  for (const Operand& tensor : t_list) result.tensors.push_back(composite.tensor(tensor));
  const Output norm = result.global_norm = global_norm(result.tensors);
  const Output limit = scalar_in(composite.graph(), clip_norm, norm.dtype(), "clip_norm");
  // The last term is NaN for an infinite norm, which would otherwise scale everything to zero.
  const Output scale = (limit * minimum(1 / norm, 1 / limit)) + (norm * 0);
  for (Output& tensor : result.tensors) tensor *= cast(scale, tensor.dtype());
  return result;
}

train::ClippedGradients train::clip_by_global_norm(const std::vector<VariableGradient>& gradients,
                                                   const Operand& clip_norm,
                                                   const ops::OpOptions& options, Location where) {
  std::vector<Output> tensors;
  for (const VariableGradient& item : gradients) tensors.push_back(item.gradient);
  const ops::ClippedTensors clipped = ops::clip_by_global_norm(tensors, clip_norm, options, where);
  ClippedGradients result = {gradients, clipped.global_norm};
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    result.gradients[i].gradient = clipped.tensors[i];
  }
  return result;
}

}  // namespace kiln
