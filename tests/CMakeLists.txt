add_subdirectory(packaging/exports)
if(KILN_BUILD_IO)
  add_subdirectory(contract)
  if(KILN_BUILD_EXAMPLES)
    add_subdirectory(examples)
  endif()
endif()
# The other tests call internals, which a shared library hides.
if(BUILD_SHARED_LIBS)
  return()
endif()

find_package(GTest CONFIG REQUIRED)

# The library does the arithmetic; optimizing the tests would only slow their build.
function(kiln_configure_test target)
  kiln_configure_target(${target})
  target_compile_options(${target} PRIVATE -O0)
  if(KILN_PRECOMPILE_TESTS AND NOT target STREQUAL "kiln_test_headers")
    target_precompile_headers(${target} REUSE_FROM kiln_test_headers)
  endif()
endfunction()

if(KILN_PRECOMPILE_TESTS)
  file(CONFIGURE OUTPUT empty.cc CONTENT "")
  add_library(kiln_test_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/empty.cc)
  kiln_configure_test(kiln_test_headers)
  target_link_libraries(kiln_test_headers PRIVATE kiln::kiln kiln_internal GTest::gmock)
  target_precompile_headers(kiln_test_headers PRIVATE
    <absl/container/inlined_vector.h> <absl/hash/hash.h> <gmock/gmock.h> <gtest/gtest.h>
    <kiln/kiln.h> <chrono> <filesystem> <fstream> <random> <thread>)
endif()

# kiln_add_test_program(NAME SOURCES file... [LIBRARIES target...]): one GoogleTest program.
function(kiln_add_test_program name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${ARG_SOURCES})
  kiln_configure_test(${name})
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
  add_subdirectory(docs)
  add_subdirectory(fuzz)
  add_subdirectory(io)
  add_subdirectory(tools)
  add_subdirectory(trust)
  if(KILN_BUILD_MPI)
    add_subdirectory(mpi)
  endif()
endif()

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME layout_check COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/tools/layout_test.py)
