kiln_add_test(nn_test SOURCES nn_test.cc)
