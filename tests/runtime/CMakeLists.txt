kiln_add_test(runtime_test
  SOURCES
    tensor/tensor_test.cc
    graph/graph_test.cc
    graph/growth_test.cc
    plan/planner_test.cc
    plan/random_graph_test.cc
    session/session_test.cc
    session/state_test.cc
  LIBRARIES kiln_test_allocations)
