# What Kiln promises under load, faults and hostile files. docs/trust.md describes each.
kiln_add_test(trust_test
  SOURCES concurrency_test.cc confinement_test.cc random_calls_test.cc LIBRARIES kiln::io)

# Each of these changes its whole process, so it is a program of its own.
kiln_add_test(host_test SOURCES float_mode_test.cc fork_test.cc stack_test.cc LIBRARIES kiln::io)
find_package(ZLIB REQUIRED)
kiln_add_test(limits_test SOURCES limits_test.cc LIBRARIES kiln::io ZLIB::ZLIB)
kiln_add_test(save_fault_test SOURCES save_fault_test.cc LIBRARIES kiln::io)
# The longest tests start first, so that no core is left waiting for one at the end.
set_tests_properties(save_fault_test PROPERTIES COST 100)
# ThreadSanitizer does not let a program replace operator new.
if(NOT CMAKE_CXX_FLAGS MATCHES "sanitize=thread")
  kiln_add_test(allocation_fault_test SOURCES allocation_fault_test.cc)
  set_tests_properties(allocation_fault_test PROPERTIES COST 100)
endif()
