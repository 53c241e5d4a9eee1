# Convolutions.
target_sources(kiln PRIVATE conv.cc conv_kernel.cc conv_rewrites.cc)

target_sources(kiln PRIVATE
  batch_norm.cc
  channel_dot.cc
  cross_entropy.cc
  local_response.cc
  nn_ops.cc
  pool.cc
  softmax.cc
  top_k.cc
  window.cc
)
