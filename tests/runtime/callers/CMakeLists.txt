# program.cc is compiled in several ways, and each is linked with the tests that suit it.
foreach(name with_lines without_lines)
  add_library(callers_${name} OBJECT ${name}.cc)
  kiln_configure_target(callers_${name})
  target_compile_options(callers_${name} PRIVATE -O0 $<IF:$<STREQUAL:${name},with_lines>,-g1,-g0>)
  target_link_libraries(callers_${name} PRIVATE kiln::kiln kiln_internal GTest::gmock)
endforeach()

# The further arguments are the compiler's options.
function(kiln_add_callers_test name tests library)
  add_executable(${name} program.cc $<TARGET_OBJECTS:callers_${tests}>)
  kiln_configure_target(${name})
  target_compile_options(${name} PRIVATE ${ARGN})
  target_link_libraries(${name} PRIVATE ${library} kiln_internal GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name})
endfunction()

kiln_add_callers_test(callers_optimized with_lines kiln::kiln -O2 -gdwarf-5)
kiln_add_callers_test(callers_shared with_lines kiln_shared -O0 -gdwarf-4)
kiln_add_callers_test(callers_no_debug without_lines kiln::kiln -O2 -g0)
