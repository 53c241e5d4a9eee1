target_sources(kiln PRIVATE tensor/error.cc)
