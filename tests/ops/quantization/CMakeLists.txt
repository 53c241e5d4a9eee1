kiln_add_test(quantized_weights_test SOURCES weights_test.cc LIBRARIES kiln::extended)
