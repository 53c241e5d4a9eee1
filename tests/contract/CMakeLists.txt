# Programs written against the first release. Every later one must build and pass them as they are.
foreach(name finalize growth train files)
  add_executable(contract_${name} ${name}.cc)
  kiln_configure_target(contract_${name})
  target_compile_options(contract_${name} PRIVATE -O0)
  target_link_libraries(contract_${name} PRIVATE kiln::io)
  add_test(NAME contract_${name} COMMAND contract_${name} ${CMAKE_CURRENT_BINARY_DIR})
endforeach()
