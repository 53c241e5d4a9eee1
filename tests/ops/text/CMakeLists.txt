kiln_add_test(print_test SOURCES print_test.cc LIBRARIES kiln::extended)
