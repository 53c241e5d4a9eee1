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
