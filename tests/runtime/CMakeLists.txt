# runtime_test holds every *_test.cc here but those that the two programs below take.
set(pool_tests exec/thread_pool_faults.cc exec/thread_pool_test.cc)
set(property_tests
  plan/overlap_test.cc plan/poison_test.cc plan/random_graph.cc plan/random_graph_test.cc)
file(GLOB_RECURSE other_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cc)
list(REMOVE_ITEM other_tests ${pool_tests} ${property_tests})
kiln_add_test(runtime_test SOURCES ${other_tests} LIBRARIES kiln_test_allocations)

# The pool's own sources are compiled into its test, so that a ThreadSanitizer build takes seconds.
set(pool_sources
  base/cgroup.cc base/check.cc base/error.cc base/float_mode.cc base/fork.cc base/machine_cores.cc
  exec/thread_pool.cc exec/thread_room.cc)
list(TRANSFORM pool_sources PREPEND ${PROJECT_SOURCE_DIR}/runtime/)
add_executable(thread_pool_test ${pool_tests} ${pool_sources})
kiln_configure_target(thread_pool_test)
target_compile_options(thread_pool_test PRIVATE -O1)
target_include_directories(thread_pool_test PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(thread_pool_test PRIVATE
  kiln_internal TBB::tbb Threads::Threads GTest::gtest_main ${CMAKE_DL_LIBS})
# Sends operator new, and TBB's allocation of a task, through thread_pool_faults.cc. Unlike
# replacing them, this works under ThreadSanitizer.
target_link_options(thread_pool_test PRIVATE "LINKER:--wrap=_Znwm,--wrap=_ZnwmSt11align_val_t"
  "LINKER:--wrap=_ZN3tbb6detail2r18allocateERPNS0_2d117small_object_poolEm")
add_test(NAME thread_pool_test COMMAND thread_pool_test)

kiln_add_test_program(property_test SOURCES ${property_tests})
add_test(NAME plans COMMAND property_test --gtest_filter=-RandomGraphs.*)
get_property(isas GLOBAL PROPERTY KILN_ISAS)
foreach(isa IN LISTS isas)
  add_test(NAME random_graphs_${isa} COMMAND property_test --gtest_filter=RandomGraphs.*)
  set_tests_properties(random_graphs_${isa} PROPERTIES
    ENVIRONMENT KILN_ISA=${isa} SKIP_REGULAR_EXPRESSION SKIPPED)
endforeach()

add_subdirectory(callers)
