target_sources(kiln PRIVATE
  accumulate.cc backprop.cc gradient_context.cc gradients.cc own_gradient.cc)
