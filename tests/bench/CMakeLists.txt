if(KILN_BUILD_BENCHMARKS AND KILN_BUILD_IO)
  kiln_add_test(patterns_test SOURCES patterns_test.cc LIBRARIES kiln_patterns)
endif()
