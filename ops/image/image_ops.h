// One function for each source file, which register_image_ops() calls.
#pragma once

#include "runtime/graph/op.h"

namespace kiln {

void register_bilinear_ops(OpRegistry& registry);
void register_crop_ops(OpRegistry& registry);
void register_nearest_ops(OpRegistry& registry);
void register_resample_ops(OpRegistry& registry);
void register_suppression_ops(OpRegistry& registry);

}  // namespace kiln
