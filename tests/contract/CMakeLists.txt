# Programs written against a release. Every later one must build and pass them as they are.

function(kiln_add_contract_program program name library)
  add_executable(${program} $<TARGET_OBJECTS:contract_${name}_objects>)
  target_link_libraries(${program} PRIVATE ${library})
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${program}_output)
  file(MAKE_DIRECTORY ${folder})
  add_test(NAME ${program} COMMAND ${program} ${folder})
endfunction()

# Each is linked twice: with kiln::io, and with the shared library, which tries its exports.
foreach(name finalize growth train files serve)
  add_library(contract_${name}_objects OBJECT ${name}.cc)
  kiln_configure_target(contract_${name}_objects)
  target_compile_options(contract_${name}_objects PRIVATE -O0)
  target_link_libraries(contract_${name}_objects PRIVATE kiln::io)

  kiln_add_contract_program(contract_${name} ${name} kiln::io)
  if(NOT BUILD_SHARED_LIBS)
    kiln_add_contract_program(contract_${name}_shared ${name} kiln_shared)
  endif()
endforeach()
