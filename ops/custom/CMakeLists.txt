target_sources(kiln PRIVATE custom_op.cc)
