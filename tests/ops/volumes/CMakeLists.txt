kiln_add_test(packing_test SOURCES packing_test.cc LIBRARIES kiln::extended)
