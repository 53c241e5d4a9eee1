target_sources(kiln PRIVATE
  window.cc
)
