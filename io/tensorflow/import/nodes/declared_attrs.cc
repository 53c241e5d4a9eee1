#include "io/tensorflow/import/nodes/declared_attrs.h"

#include <algorithm>
#include <array>

#include "ops/registry.h"

namespace kiln::io {
namespace {

constexpr std::string_view kLiftedOps =
    "Switch RefSwitch Merge RefMerge Enter RefEnter Exit RefExit NextIteration RefNextIteration "
    "LoopCond If StatelessIf Case StatelessCase While StatelessWhile PartitionedCall "
    "StatefulPartitionedCall OptionalFromValue OptionalGetValue TensorArrayV3 TensorArrayConcatV3 "
    "TensorArrayGatherV3 TensorArrayReadV3 TensorArrayScatterV3 TensorArraySizeV3 "
    "TensorArraySplitV3 TensorArrayWriteV3 BatchFunction";

// The attributes of the lifted ops, and those that are ignored on any op.
constexpr auto kAttrDeclarations = std::to_array<AttrDeclaration>({
    {"frame_name is_constant", "Enter RefEnter"},
    {"then_branch else_branch", "If StatelessIf"},
    {"branches", "Case StatelessCase"},
    {"cond body output_shapes", "While StatelessWhile"},
    {"f", "PartitionedCall StatefulPartitionedCall BatchFunction"},
    {"dtype element_shape dynamic_size", "TensorArrayV3"},
    {"dtype", "TensorArrayConcatV3 TensorArrayGatherV3 TensorArrayReadV3"},
    {"output_types", "OptionalGetValue"},
    {"element_shape", "TensorArrayGatherV3"},
    {"element_shape_except0", "TensorArrayConcatV3"},

    // These tune speed, choose a device or name something for a debugger.
    {"use_locking use_cudnn_on_gpu parallel_iterations grad_a grad_b grad_x grad_y allowed_devices "
     "debug_name",
     "", AttrUse::kNoEffect},
    {"config config_proto executor_type", "PartitionedCall StatefulPartitionedCall",
     AttrUse::kNoEffect},
    {"num_batch_threads max_batch_size batch_timeout_micros max_enqueued_batches "
     "allowed_batch_sizes container shared_name batching_queue low_priority_max_batch_size "
     "low_priority_batch_timeout_micros low_priority_allowed_batch_sizes "
     "low_priority_max_enqueued_batches mixed_priority_policy batch_padding_policy "
     "enable_large_batch_splitting Tout",
     "BatchFunction", AttrUse::kNoEffect},
    {"clear_after_read identical_element_shapes tensor_array_name", "TensorArrayV3",
     AttrUse::kNoEffect},
    // These repeat what Kiln takes from the functions, the input or the array.
    {"Tout", "If StatelessIf Case StatelessCase PartitionedCall StatefulPartitionedCall",
     AttrUse::kNoEffect},
    {"output_shapes", "If StatelessIf Case StatelessCase", AttrUse::kNoEffect},
    {"output_shapes", "OptionalGetValue", AttrUse::kNoEffect},
});

bool has_word(std::string_view words, std::string_view word) {
  if (word.empty() || word.find(' ') != std::string_view::npos) return false;
  for (std::size_t at = words.find(word); at != std::string_view::npos;
       at = words.find(word, at + 1)) {
    const std::size_t end = at + word.size();
    if ((at == 0 || words[at - 1] == ' ') && (end == words.size() || words[end] == ' ')) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::span<const AttrDeclaration> attr_declarations() { return kAttrDeclarations; }

AttrUse use_of_attr(std::string_view op, std::string_view attr) {
  if (const OpDef* own = builtin_ops().find(op)) {
    const auto is_attr = [&](const char* name) { return attr == name; };
    if (std::ranges::any_of(own->attrs, is_attr)) return AttrUse::kRead;
    if (std::ranges::any_of(own->ignored_attrs, is_attr)) return AttrUse::kNoEffect;
  }
  for (const AttrDeclaration& declared : kAttrDeclarations) {
    if (has_word(declared.attrs, attr) && (declared.ops.empty() || has_word(declared.ops, op))) {
      return declared.use;
    }
  }
  return AttrUse::kUndeclared;
}

std::string_view lifted_ops() { return kLiftedOps; }

bool is_lifted_op(std::string_view op) { return has_word(kLiftedOps, op); }

}  // namespace kiln::io
