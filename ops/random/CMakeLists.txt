target_sources(kiln PRIVATE
  distributions.cc
  sampling.cc
  stream.cc
)
