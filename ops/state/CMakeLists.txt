target_sources(kiln PRIVATE apply.cc assign.cc scatter.cc sources.cc variables.cc)
