// Dilated convolutions in a form that TensorFlow's CPU kernels compute.
//
// TensorFlow 1.14's depthwise kernels ignore their dilations and give other numbers. Those of
// TensorFlow 2 refuse them, as does the transposed convolution. A filter with zeros between its
// taps gives the same result without dilations.
#pragma once

#include "io/tensorflow/export/flat_scope.h"

namespace kiln::io {

// Rewrites `def`, which has just been written for `node`, if it is such a convolution. An imported
// one stays as it came. So does a transposed one unless `is_for_serving`: in a whole graph it is
// also the gradient of a dilated Conv2D, which the zeros would make slow when training resumes.
void spell_out_dilations(FlatScope& scope, const Node& node, tf::NodeDef& def, bool is_for_serving);

}  // namespace kiln::io
