kiln_add_test(array_test SOURCES array_test.cc sizes_test.cc strided_copy_test.cc
  LIBRARIES kiln_test_allocations)
