# The table of op cases: every FAMILY/NAME_cases.cc. See README.md.

# Compiles part of the table's programs.
function(kiln_add_table_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PRIVATE kiln::kiln kiln::io kiln_internal GTest::gmock)
endfunction()

function(kiln_add_table_program name)
  add_executable(${name} ${ARGN})
  kiln_configure_test(${name})
  target_link_libraries(${name} PRIVATE
    op_table kiln_test_allocations kiln::io kiln::kiln kiln_internal GTest::gmock)
endfunction()

kiln_add_table_objects(op_table
  table/built_case.cc table/checks.cc table/export.cc table/fixtures.cc table/gradient_check.cc
  table/host_check.cc table/main.cc table/numbers.cc table/op_case.cc)
kiln_configure_target(op_table)
target_compile_options(op_table PRIVATE -O1)

file(GLOB case_files CONFIGURE_DEPENDS */*_cases.cc)
set(all_cases)
foreach(file IN LISTS case_files)
  get_filename_component(name ${file} NAME_WE)
  kiln_add_table_objects(${name}_objects ${file})
  kiln_configure_test(${name}_objects)
  list(APPEND all_cases $<TARGET_OBJECTS:${name}_objects>)
  # For work on one file. Nothing builds it unasked.
  kiln_add_table_program(${name} EXCLUDE_FROM_ALL $<TARGET_OBJECTS:${name}_objects>)
endforeach()
kiln_add_table_program(op_test registry_test.cc attributes/declarations_test.cc ${all_cases})
# TensorFlow's op list comes as protobuf messages.
include(${PROJECT_SOURCE_DIR}/tools/cmake/find_protobuf.cmake)
get_target_property(generated_dir kiln_io KILN_GENERATED_DIR)
target_include_directories(op_test SYSTEM PRIVATE ${generated_dir})
target_link_libraries(op_test PRIVATE protobuf::libprotobuf)
target_sources(op_test PRIVATE signature_test.cc)

function(kiln_add_table_test name filter)
  add_test(NAME ${name} COMMAND op_test --gtest_filter=${filter}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests)
endfunction()

# The registry's test runs every case again to see which ops they cover, and the host's tests do so
# on a small stack with floating-point traps. A sanitizer sees the same code in the other tests.
set(aspects "*_values.*:*_gradients.*")
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=")
  kiln_add_table_test(op_registry "Registry.*")
  string(APPEND aspects ":*_host.*")
endif()
kiln_add_table_test(op_builders "*_builder.*:*_allocations.*")
get_property(isas GLOBAL PROPERTY KILN_ISAS)
foreach(isa IN LISTS isas)
  kiln_add_table_test(op_cases_${isa} ${aspects})
  # op_test exits with 77 on a machine that lacks the instruction set.
  set_tests_properties(op_cases_${isa} PROPERTIES ENVIRONMENT KILN_ISA=${isa} SKIP_RETURN_CODE 77
                       COST 50)
endforeach()
