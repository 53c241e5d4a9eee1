find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_executable(kiln_cli
  kiln/bench.cc
  kiln/bloat.cc
  kiln/dot.cc
  kiln/endpoints.cc
  kiln/freeze.cc
  kiln/inspect.cc
  kiln/inspect_text.cc
  kiln/job.cc
  kiln/main.cc
  kiln/reach.cc
  kiln/run.cc
)
kiln_configure_target(kiln_cli)
kiln_compile_by_folder(kiln_cli)
set_target_properties(kiln_cli PROPERTIES OUTPUT_NAME kiln RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_compile_definitions(kiln_cli PRIVATE KILN_VERSION="${PROJECT_VERSION}")
# The library does the work; optimizing the program would only slow its build.
target_compile_options(kiln_cli PRIVATE -O0)
target_link_libraries(kiln_cli PRIVATE kiln::io kiln_internal CLI11::CLI11 nlohmann_json::nlohmann_json)
