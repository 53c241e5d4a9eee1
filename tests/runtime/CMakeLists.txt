kiln_add_test(runtime_test
  SOURCES
    tensor/tensor_test.cc
    graph/graph_test.cc
    graph/growth_test.cc
    plan/planner_test.cc
    session/session_test.cc
    session/state_test.cc
  LIBRARIES kiln_test_allocations)

kiln_add_test(thread_pool_test SOURCES session/thread_pool_test.cc LIBRARIES TBB::tbb)

kiln_add_test_program(property_test
  SOURCES plan/overlap_test.cc plan/poison_test.cc plan/random_graph.cc plan/random_graph_test.cc)
add_test(NAME plans COMMAND property_test --gtest_filter=-RandomGraphs.*)
get_property(isas GLOBAL PROPERTY KILN_ISAS)
foreach(isa IN LISTS isas)
  add_test(NAME random_graphs_${isa} COMMAND property_test --gtest_filter=RandomGraphs.*)
  set_tests_properties(random_graphs_${isa} PROPERTIES
    ENVIRONMENT KILN_ISA=${isa} SKIP_REGULAR_EXPRESSION SKIPPED)
endforeach()
