// Working out the outputs of a node that Kiln cannot run, so that they can be fed and consumed.
//
// The op's definition gives them, if there is one. Otherwise they are guessed: if the only use of
// an unknown node n is Neg(n:1) with T = float, then n has two outputs, and the second is float32.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "io/tensorflow/format/graph.pb.h"
#include "runtime/op/tensor_info.h"

namespace kiln::io {

// Another node's use of an output.
struct OutputUse {
  int index = 0;
  DType dtype = DType::kInvalid;  // What the consumer says that it takes, if it says.
};

// `definition` is the file's own, or null. Without it, TensorFlow's op list defines the outputs;
// for an op that is not in that either, they follow from the node's attributes and from `uses`.
std::vector<TensorInfo> unsupported_outputs(const tf::NodeDef& node, const tf::OpDef* definition,
                                            std::span<const OutputUse> uses);

// The dtype that such a node takes at `position`; kInvalid if nothing says.
DType unsupported_input_dtype(const tf::NodeDef& node, int position);

// Throws ResourceExhaustedError for too many, since a few bytes of a file can claim any number.
void check_output_count(std::int64_t count);

}  // namespace kiln::io
