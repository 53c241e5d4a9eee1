kiln_add_test(control_test SOURCES control_test.cc gradient_cost_test.cc
              LIBRARIES kiln_test_allocations)
