# kiln::kiln, kiln::extended, kiln::io and kiln::mpi, the targets that programs link.
#
# In a static build each is an archive. A shared library exports the public API alone, but the
# others use the core's internals. So a shared build puts all the archives into one libkiln.so,
# and each target names that. A static build makes it too if there are tests, which check its exports.

if(BUILD_SHARED_LIBS OR KILN_BUILD_TESTS)
  set(archives kiln)
  set(archive_files $<TARGET_FILE:kiln>)
  foreach(archive IN ITEMS kiln_extended kiln_io kiln_mpi)
    if(TARGET ${archive})
      list(PREPEND archives ${archive})
      list(APPEND archive_files $<TARGET_FILE:${archive}>)
    endif()
  endforeach()

  set(script ${CMAKE_CURRENT_LIST_DIR}/write_export_list.cmake)
  set(export_list ${PROJECT_BINARY_DIR}/exports.map)
  add_custom_command(OUTPUT ${export_list} DEPENDS ${script} ${archives}
    COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DARCHIVES=${archive_files}"
            -DHEADERS=${PROJECT_SOURCE_DIR}/include -DOUTPUT=${export_list} -P ${script}
    VERBATIM)

  add_library(kiln_shared SHARED ${export_list})
  kiln_configure_library(kiln_shared)
  set_target_properties(kiln_shared PROPERTIES
    OUTPUT_NAME kiln LINKER_LANGUAGE CXX LINK_DEPENDS ${export_list}
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
  target_link_libraries(kiln_shared PRIVATE -Wl,--whole-archive ${archives} -Wl,--no-whole-archive)
  target_link_options(kiln_shared PRIVATE LINKER:--version-script=${export_list})
endif()

if(BUILD_SHARED_LIBS)
  set(KILN_CORE_TARGET kiln_shared)
  set(KILN_IO_TARGET kiln_shared_io)
  set(KILN_EXTENDED_TARGET kiln_shared_extended)
  set(KILN_MPI_TARGET kiln_shared_mpi)
  foreach(target IN ITEMS kiln_shared_extended kiln_shared_io kiln_shared_mpi)
    add_library(${target} INTERFACE)
    target_link_libraries(${target} INTERFACE kiln_shared)
  endforeach()
else()
  set(KILN_CORE_TARGET kiln)
  set(KILN_IO_TARGET kiln_io)
  set(KILN_EXTENDED_TARGET kiln_extended)
  set(KILN_MPI_TARGET kiln_mpi)
endif()

add_library(kiln::kiln ALIAS ${KILN_CORE_TARGET})
if(TARGET kiln_extended)
  add_library(kiln::extended ALIAS ${KILN_EXTENDED_TARGET})
endif()
if(TARGET kiln_io)
  add_library(kiln::io ALIAS ${KILN_IO_TARGET})
endif()
if(TARGET kiln_mpi)
  add_library(kiln::mpi ALIAS ${KILN_MPI_TARGET})
endif()
