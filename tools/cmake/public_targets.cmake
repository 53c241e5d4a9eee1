# kiln::kiln and kiln::io, the targets that programs link.
#
# In a static build they are the two archives. A shared library exports the public API alone, but
# kiln::io uses the core's internals. So a shared build puts both archives into one libkiln.so, and
# both targets name that. A static build makes it too if there are tests, which check its exports.

if(BUILD_SHARED_LIBS OR KILN_BUILD_TESTS)
  set(archives kiln)
  set(archive_files $<TARGET_FILE:kiln>)
  if(TARGET kiln_io)
    list(PREPEND archives kiln_io)
    list(APPEND archive_files $<TARGET_FILE:kiln_io>)
  endif()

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
  add_library(kiln_shared_io INTERFACE)
  target_link_libraries(kiln_shared_io INTERFACE kiln_shared)
else()
  set(KILN_CORE_TARGET kiln)
  set(KILN_IO_TARGET kiln_io)
endif()

add_library(kiln::kiln ALIAS ${KILN_CORE_TARGET})
if(TARGET kiln_io)
  add_library(kiln::io ALIAS ${KILN_IO_TARGET})
endif()
