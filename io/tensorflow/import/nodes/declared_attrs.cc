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
    "TensorArraySplitV3 TensorArrayWriteV3";

constexpr auto kAttrDeclarations = std::to_array<AttrDeclaration>({
    // ops/state
    {"dtype value", "Const"},
    {"dtype shape", "Placeholder PlaceholderV2"},
    {"shape", "PlaceholderWithDefault"},
    {"dtype shape container shared_name", "Variable VariableV2 VarHandleOp"},
    {"validate_shape", "Assign AssignVariableOp"},
    {"use_nesterov",
     "ApplyAdam ResourceApplyAdam ApplyMomentum ResourceApplyMomentum SparseApplyMomentum "
     "ResourceSparseApplyMomentum"},
    {"update_slots",
     "ApplyAdagrad ApplyAdagradV2 ResourceApplyAdagrad ResourceApplyAdagradV2 SparseApplyAdagrad "
     "SparseApplyAdagradV2 ResourceSparseApplyAdagrad ResourceSparseApplyAdagradV2"},
    {"bad_indices_policy",
     "ScatterNdUpdate ScatterNdAdd ScatterNdSub ResourceScatterNdUpdate ResourceScatterNdAdd "
     "ResourceScatterNdSub"},

    // ops/array
    {"out_type", "Shape ShapeN Size VariableShape"},
    {"shape", "EnsureShape"},
    {"squeeze_dims", "Squeeze"},
    {"message", "PreventGradient"},
    {"axis", "OneHot Pack"},
    {"axis num", "Unpack"},
    {"num_split", "Split SplitV"},
    {"num_partitions", "DynamicPartition"},
    {"begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask",
     "StridedSlice StridedSliceGrad"},
    {"batch_dims", "GatherV2 ResourceGather"},
    {"bad_indices_policy",
     "GatherNd ScatterNd TensorScatterUpdate TensorScatterAdd TensorScatterSub"},
    {"block_size", "BatchToSpace SpaceToBatch"},
    {"block_size data_format", "DepthToSpace SpaceToDepth"},
    {"mode", "MirrorPad MirrorPadGrad"},
    {"batch_dim seq_dim", "ReverseSequence"},
    {"out_idx", "ListDiff Unique UniqueWithCounts"},
    {"align", "MatrixDiagV3 MatrixDiagPartV3 MatrixSetDiagV3"},

    // ops/math
    {"DstT Truncate", "Cast"},
    {"incompatible_shape_error", "Equal NotEqual"},
    {"alpha", "LeakyRelu LeakyReluGrad"},
    {"data_format", "BiasAdd BiasAddGrad"},
    {"message", "CheckNumerics"},
    {"keep_dims", "All Any Max Mean Min Prod Sum"},
    {"output_type", "ArgMax ArgMin"},
    {"exclusive reverse", "Cumprod Cumsum"},
    {"transpose_a transpose_b", "MatMul"},
    {"adj_x adj_y", "BatchMatMul BatchMatMulV2 BatchMatMulV3"},
    {"Tout", "BatchMatMulV3"},
    {"equation", "Einsum"},

    // ops/nn
    {"strides padding explicit_paddings data_format dilations",
     "Conv2D Conv2DBackpropFilter Conv2DBackpropInput DepthwiseConv2dNative "
     "DepthwiseConv2dNativeBackpropFilter DepthwiseConv2dNativeBackpropInput"},
    {"ksize strides padding data_format",
     "AvgPool AvgPoolGrad MaxPool MaxPoolGrad MaxPoolGradGrad"},
    {"padding data_format", "MaxPoolV2 MaxPoolGradV2 MaxPoolGradGradV2"},
    // TensorFlow's MaxPoolGradGrad lacks it, but Kiln's second gradient of a padded pool has it.
    {"explicit_paddings", "MaxPool MaxPoolGrad MaxPoolGradGrad"},
    {"epsilon data_format is_training",
     "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 FusedBatchNormGrad FusedBatchNormGradV2 "
     "FusedBatchNormGradV3"},
    {"exponential_avg_factor", "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3"},
    {"variance_epsilon scale_after_normalization", "BatchNormWithGlobalNormalization"},
    {"depth_radius bias alpha beta", "LRN LRNGrad"},
    {"k", "InTopK TopK"},
    {"index_type", "TopKV2"},

    // ops/image
    {"align_corners", "ResizeArea"},
    {"align_corners half_pixel_centers",
     "ResizeBicubic ResizeBicubicGrad ResizeBilinear ResizeBilinearGrad ResizeNearestNeighbor "
     "ResizeNearestNeighborGrad"},
    {"method extrapolation_value", "CropAndResize"},
    {"method", "CropAndResizeGradBoxes"},
    {"method T", "CropAndResizeGradImage"},
    {"iou_threshold", "NonMaxSuppression"},
    {"pad_to_max_output_size", "NonMaxSuppressionV4"},

    // ops/random
    {"seed seed2 dtype", "RandomStandardNormal RandomUniform TruncatedNormal"},
    {"seed seed2", "RandomShuffle RandomUniformInt"},
    {"seed seed2 output_dtype", "Multinomial"},

    // ops/control
    {"summarize", "Assert"},
    {"element_dtype",
     "EmptyTensorList TensorListConcat TensorListConcatV2 TensorListGather TensorListGetItem "
     "TensorListPopBack TensorListReserve TensorListStack"},
    {"element_shape", "TensorListConcat"},
    {"num_elements", "TensorListStack"},
    {"shape_type", "TensorListElementShape"},
    {"resize_if_index_out_of_bounds", "TensorListSetItem"},

    // io/control
    {"frame_name is_constant", "Enter RefEnter"},
    {"then_branch else_branch", "If StatelessIf"},
    {"branches", "Case StatelessCase"},
    {"cond body output_shapes", "While StatelessWhile"},
    {"f", "PartitionedCall StatefulPartitionedCall"},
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
    {"clear_after_read identical_element_shapes tensor_array_name", "TensorArrayV3",
     AttrUse::kNoEffect},
    // TensorFlow checks the indices either way.
    {"validate_indices", "Gather ResourceGather", AttrUse::kNoEffect},
    // False allows any order, so the sorted one too.
    {"sorted", "TopK TopKV2", AttrUse::kNoEffect},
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
