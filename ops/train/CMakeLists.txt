target_sources(kiln PRIVATE
  clipping.cc
  get_variable.cc
  initializers.cc
  layers.cc
  moving_average.cc
  optimizer.cc
  optimizers.cc
  row_updates.cc
  schedules.cc
  support.cc
)
