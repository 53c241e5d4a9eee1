kiln_add_test(gradients_test SOURCES gradients_test.cc)
