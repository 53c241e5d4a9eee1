find_package(nlohmann_json CONFIG REQUIRED)
kiln_add_test(program_test SOURCES commands_test.cc explain_test.cc inspection_api_test.cc
                      leaks_test.cc suggestions_test.cc
              LIBRARIES kiln::io nlohmann_json::nlohmann_json)
add_dependencies(program_test kiln_cli)
set_tests_properties(program_test PROPERTIES ENVIRONMENT KILN_PROGRAM=$<TARGET_FILE:kiln_cli>)

kiln_add_test(c_api_test SOURCES c_api_test.cc LIBRARIES kiln::c kiln_test_allocations)
