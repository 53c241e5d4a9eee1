include(${PROJECT_SOURCE_DIR}/tests/packaging/local_ranks.cmake)

add_executable(mpi_test mpi_test.cc watched_mpi.cc)
kiln_configure_test(mpi_test)
target_compile_definitions(mpi_test PRIVATE OMPI_SKIP_MPICXX)
find_package(MPI REQUIRED COMPONENTS CXX)
target_link_libraries(mpi_test PRIVATE
  kiln::mpi kiln::io kiln_internal kiln_test_allocations GTest::gmock MPI::MPI_CXX)
foreach(ranks IN ITEMS 2 4)
  add_test(NAME mpi_test_on_${ranks} COMMAND ${KILN_LOCAL_RANKS} ${ranks} $<TARGET_FILE:mpi_test>)
endforeach()

add_executable(mpi_trainer trainer.cc)
kiln_configure_test(mpi_trainer)
target_link_libraries(mpi_trainer PRIVATE kiln::mpi kiln::io)
add_test(NAME mpi_resume COMMAND ${CMAKE_COMMAND} "-DRANKS=${KILN_LOCAL_RANKS}"
         -DPROGRAM=$<TARGET_FILE:mpi_trainer> -DFOLDER=${CMAKE_CURRENT_BINARY_DIR}/checkpoints
         -P ${CMAKE_CURRENT_SOURCE_DIR}/resume.cmake)
set_tests_properties(mpi_test_on_2 mpi_test_on_4 mpi_resume PROPERTIES TIMEOUT 300)
