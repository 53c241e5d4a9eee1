// The gradients of the ops in crop.cc.
#pragma once

namespace kiln {

class GradientContext;

void crop_gradient(GradientContext& context);
void crop_image_grad_gradient(GradientContext& context);
void crop_boxes_grad_gradient(GradientContext& context);

}  // namespace kiln
