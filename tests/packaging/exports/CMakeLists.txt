# Kiln's own build adds this folder. The project above it is a user's, and does not.
if(KILN_BUILD_IO)
  find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
  add_test(NAME exports COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/exports_test.py
           ${CMAKE_NM} $<TARGET_FILE:kiln_shared> $<TARGET_FILE:kiln_c>
           $<IF:$<TARGET_EXISTS:kiln_mpi>,with-mpi,without-mpi>)
endif()
