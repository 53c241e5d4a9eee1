# kiln_add_example(NAME [LIBRARIES target...] [EXPECT regex...] [ARGS argument...]): builds NAME.cc.
# The tests run it with ARGS; it must succeed, and print what each EXPECT matches, in that order.
function(kiln_add_example name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "LIBRARIES;EXPECT;ARGS")
  add_executable(${name} ${name}.cc)
  kiln_configure_target(${name})
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES} kiln::kiln)
  if(KILN_BUILD_TESTS)
    add_test(NAME example_${name} COMMAND ${CMAKE_COMMAND}
             "-DCOMMAND=$<TARGET_FILE:${name}>;${ARG_ARGS}" "-DEXPECT=${ARG_EXPECT}"
             -P ${PROJECT_SOURCE_DIR}/tools/cmake/expect_output.cmake)
  endif()
endfunction()

kiln_add_example(expression_in_a_loop EXPECT
  "50000 nodes came from expression_in_a_loop.cc"
  "Graph is finalized and cannot be modified" "tried to add AddV2"
  "Stopped at iteration 1," "[^0-9]0 nodes were added"
  "Stopped at iteration 2," "tried to add .*Concat" "Joined: .200, 1000.")

kiln_add_example(custom_op LIBRARIES Eigen3::Eigen
  EXPECT "squared loss: 9.27" "Huber loss:   2.10")

if(TARGET kiln_io)
  find_package(ZLIB REQUIRED)
  add_executable(fashion_mnist fashion_mnist.cc)
  kiln_configure_target(fashion_mnist)
  target_link_libraries(fashion_mnist PRIVATE kiln::io kiln::kiln ZLIB::ZLIB)
  if(KILN_BUILD_TESTS)
    add_test(NAME example_fashion_mnist COMMAND ${CMAKE_COMMAND}
             -DPROGRAM=$<TARGET_FILE:fashion_mnist> -DFOLDER=${CMAKE_CURRENT_BINARY_DIR}/checkpoints
             -P ${PROJECT_SOURCE_DIR}/tests/ops/train/resume.cmake)
    if(NOT EXISTS /usr/share/datasets/fashion-mnist)
      set_tests_properties(example_fashion_mnist PROPERTIES DISABLED ON)
    endif()
  endif()
endif()
