kiln_add_test(isa_test SOURCES isa_test.cc)
kiln_add_test(math_loops_test SOURCES math_loops_test.cc)
kiln_add_test(nn_kernels_test SOURCES nn_kernels_test.cc)
kiln_add_test(tile_test SOURCES tile_test.cc)
kiln_add_test(work_division_test SOURCES work_division_test.cc)
kiln_add_test_program(float_range_test SOURCES float_functions.cc float_range_test.cc)

get_property(isas GLOBAL PROPERTY KILN_ISAS)
foreach(isa IN LISTS isas)
  add_test(NAME float_range_${isa} COMMAND float_range_test)
  set_tests_properties(float_range_${isa} PROPERTIES
    ENVIRONMENT KILN_ISA=${isa} SKIP_REGULAR_EXPRESSION SKIPPED)
  add_test(NAME kernel_symbols_${isa} COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DISA=${isa}
           "-DOBJECTS=$<TARGET_OBJECTS:kiln_kernels_${isa}>"
           -P ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.cmake)
endforeach()
