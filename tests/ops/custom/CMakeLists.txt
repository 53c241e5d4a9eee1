if(TARGET kiln_io)
  kiln_add_test(custom_op_test SOURCES custom_op_test.cc LIBRARIES kiln::io kiln_test_allocations)
endif()
