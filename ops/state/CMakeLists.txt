target_sources(kiln PRIVATE assign.cc sources.cc variables.cc)
