// Working out the outputs of a node that Kiln cannot run, so that they can be fed and consumed.
#pragma once

#include <span>
#include <vector>

#include "io/proto/graph.pb.h"
#include "runtime/graph/tensor_info.h"

namespace kiln::io {

// Another node's use of an output.
struct OutputUse {
  int index = 0;
  DType dtype = DType::kInvalid;  // What the consumer says that it takes, if it says.
};

// `definition` is TensorFlow's own, if the file has it; else null.
std::vector<TensorInfo> unsupported_outputs(const tf::NodeDef& node, const tf::OpDef* definition,
                                            std::span<const OutputUse> uses);

}  // namespace kiln::io
