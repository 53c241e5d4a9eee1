kiln_add_test_program(fusion_test
  SOURCES formulas_test.cc fusion_fixture.cc products_test.cc LIBRARIES kiln_test_allocations)

get_property(isas GLOBAL PROPERTY KILN_ISAS)
foreach(isa IN LISTS isas)
  add_test(NAME fusion_${isa} COMMAND fusion_test)
  set_tests_properties(fusion_${isa} PROPERTIES
    ENVIRONMENT KILN_ISA=${isa} SKIP_REGULAR_EXPRESSION SKIPPED)
endforeach()
