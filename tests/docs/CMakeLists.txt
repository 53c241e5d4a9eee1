find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
set(script ${CMAKE_CURRENT_SOURCE_DIR}/code_blocks.py)
add_custom_command(OUTPUT docs_code.cc DEPENDS ${script} ${pages} VERBATIM
                   COMMAND Python3::Interpreter ${script} --write docs_code.cc ${pages})

add_executable(docs_code ${CMAKE_CURRENT_BINARY_DIR}/docs_code.cc)
kiln_configure_target(docs_code)
target_compile_options(docs_code PRIVATE -O0 -g1 -Wno-unused -Wno-unused-parameter)
target_link_libraries(docs_code PRIVATE kiln::io kiln::kiln kiln_internal)
add_test(NAME docs_code COMMAND Python3::Interpreter ${script} --run $<TARGET_FILE:docs_code> ${pages})
