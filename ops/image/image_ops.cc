#include "ops/image/image_ops.h"

#include "ops/registry.h"

namespace kiln {

void register_image_ops(OpRegistry& registry) {
  register_bilinear_ops(registry);
  register_crop_ops(registry);
  register_nearest_ops(registry);
  register_resample_ops(registry);
  register_suppression_ops(registry);
}

}  // namespace kiln
