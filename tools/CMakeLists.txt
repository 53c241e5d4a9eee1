find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

# The program is a user of the library like any other. It does not link kiln_internal, so the only
# headers of Kiln's that it can include are the public ones.
add_executable(kiln_cli)
kiln_add_folders(kiln_cli kiln)
kiln_configure_target(kiln_cli)
kiln_compile_by_folder(kiln_cli)
set_target_properties(kiln_cli PROPERTIES OUTPUT_NAME kiln RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(kiln_cli PRIVATE KILN_VERSION="${PROJECT_VERSION}")
target_compile_options(kiln_cli PRIVATE $<$<CONFIG:Release>:-O2>)
# It only parses the command line, and optimizing CLI11 would slow the build.
set_source_files_properties(${CMAKE_CURRENT_SOURCE_DIR}/kiln/main.cc PROPERTIES COMPILE_OPTIONS -O0)
target_link_libraries(kiln_cli PRIVATE
  kiln::io CLI11::CLI11 nlohmann_json::nlohmann_json absl::flat_hash_map absl::flat_hash_set
  absl::hash absl::inlined_vector absl::node_hash_set absl::strings Threads::Threads)

# The C API is such a user too. It is always a shared library, and exports only its own functions.
add_library(kiln_c SHARED)
add_library(kiln::c ALIAS kiln_c)
kiln_add_folders(kiln_c c_api)
kiln_configure_library(kiln_c)
kiln_compile_by_folder(kiln_c)
set(c_exports ${CMAKE_CURRENT_SOURCE_DIR}/c_api/exports.map)
set_target_properties(kiln_c PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${c_exports}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} INTERFACE_COMPILE_FEATURES "")
target_compile_definitions(kiln_c PRIVATE KILN_VERSION="${PROJECT_VERSION}")
target_link_libraries(kiln_c PRIVATE kiln::io)
target_link_options(kiln_c PRIVATE LINKER:--version-script=${c_exports})
