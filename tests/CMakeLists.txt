find_package(GTest CONFIG REQUIRED)

# kiln_add_test_program(NAME SOURCES file... [LIBRARIES target...]): one GoogleTest program.
function(kiln_add_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${ARG_SOURCES})
  kiln_configure_target(${name})
  # The library does the arithmetic; optimizing the tests would only slow their build.
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE
    ${ARG_LIBRARIES} kiln::kiln kiln_internal GTest::gmock GTest::gtest_main)
endfunction()

# The same, with one CTest test that runs all of it.
function(kiln_add_test name)
  kiln_add_test_program(${name} ${ARGN})
  # Tests find their fixtures by paths relative to tests/.
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
endfunction()

add_subdirectory(support)
add_subdirectory(bench)
add_subdirectory(ops)
add_subdirectory(runtime)
if(KILN_BUILD_IO)
  add_subdirectory(contract)
  add_subdirectory(docs)
  add_subdirectory(fuzz)
  add_subdirectory(io)
  add_subdirectory(tools)
  add_subdirectory(trust)
  if(KILN_BUILD_EXAMPLES)
    add_subdirectory(examples)
  endif()
endif()
