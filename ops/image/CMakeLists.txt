target_sources(kiln PRIVATE
  bilinear.cc
  crop.cc
  crop_gradients.cc
  image_ops.cc
  nearest.cc
  resample.cc
  resize.cc
  sampling.cc
  suppression.cc
)
