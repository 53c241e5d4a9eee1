kiln_add_test(attributes_test SOURCES attributes_test.cc outputs_test.cc LIBRARIES kiln::io)
