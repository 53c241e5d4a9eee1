cmake_minimum_required(VERSION 3.22)
project(kiln VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "A dataflow-graph runtime whose graphs can be finalized")

option(KILN_BUILD_IO "Build kiln::io and the kiln program" ON)
option(KILN_BUILD_EXTENDED "Build kiln::extended even without kiln::io, which needs it" OFF)
option(KILN_BUILD_MPI "Build kiln::mpi, for training on several machines; needs MPI" OFF)
option(KILN_BUILD_TESTS "Build the tests" OFF)
option(KILN_BUILD_EXAMPLES "Build the examples" OFF)
option(KILN_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(KILN_BUILD_FUZZERS "Instrument the libraries and build the fuzzers; needs Clang" OFF)
option(KILN_INSTALL "Add the install rules" ${PROJECT_IS_TOP_LEVEL})
option(KILN_UNITY_BUILD "Compile each folder as one file, which shortens a clean build" ON)
option(KILN_PRECOMPILE_TESTS "Precompile the headers that the tests share; ccache then skips them" OFF)
option(KILN_OPTIMIZE_ONLY_CORE "Compile kiln::io, kiln::extended and the program at -O0" OFF)
option(KILN_WARNINGS_AS_ERRORS "Fail on a compiler warning" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

include(GNUInstallDirs)
include(tools/cmake/targets.cmake)

find_package(Eigen3 CONFIG REQUIRED)
find_package(TBB CONFIG REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(Threads REQUIRED)

# Only what the public headers declare is visible outside a shared library.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# runtime/ and ops/ add their sources to this one library. It, kiln_extended, kiln_io and kiln_mpi
# are always static: a shared build links them into one libkiln.so.
add_library(kiln STATIC)
kiln_configure_library(kiln)
target_link_libraries(kiln PRIVATE kiln_internal TBB::tbb Threads::Threads)
# libdw gives the callers of a leaking line their names. Without it they are only addresses.
include(tools/cmake/find_libdw.cmake)
find_path(KILN_DW_INCLUDE_DIR elfutils/libdwfl.h)
if(TARGET kiln::dw AND KILN_DW_INCLUDE_DIR)
  set(KILN_HAS_LIBDW ON)
  target_link_libraries(kiln PRIVATE kiln::dw)
  target_include_directories(kiln SYSTEM PRIVATE ${KILN_DW_INCLUDE_DIR})
  set_source_files_properties(runtime/base/debug_info.cc PROPERTIES
    COMPILE_DEFINITIONS KILN_HAS_LIBDW SKIP_PRECOMPILE_HEADERS ON)
else()
  set(KILN_HAS_LIBDW OFF)
  message(WARNING "libdw was not found (Debian's libdw-dev), so Kiln's messages will show the "
                  "callers of a line as addresses.")
endif()
add_subdirectory(runtime)
add_subdirectory(ops)
kiln_compile_by_folder(kiln)
set(library_headers <absl/container/inlined_vector.h> <absl/hash/hash.h> <algorithm> <atomic>
  <chrono> <cmath> <complex> <deque> <filesystem> <functional> <map> <memory> <mutex> <numeric>
  <optional> <span> <sstream> <string> <thread> <unordered_map> <unordered_set> <variant> <vector>)
kiln_precompile(kiln ${library_headers})
if(KILN_BUILD_EXTENDED OR KILN_BUILD_IO)
  add_subdirectory(ops/extended)
endif()
if(KILN_BUILD_IO)
  add_subdirectory(io)
endif()
if(KILN_BUILD_MPI)
  add_subdirectory(ops/mpi)
endif()

unset(CMAKE_CXX_VISIBILITY_PRESET)
unset(CMAKE_VISIBILITY_INLINES_HIDDEN)

include(tools/cmake/public_targets.cmake)
if(KILN_BUILD_IO)
  add_subdirectory(tools)
endif()

# Instrumented code takes nearly three times as long to compile when it is optimized, and the tests
# spend their time in the core.
if(KILN_OPTIMIZE_ONLY_CORE)
  foreach(target IN ITEMS kiln_extended kiln_io kiln_cli kiln_c)
    if(TARGET ${target})
      target_compile_options(${target} PRIVATE -O0)
    endif()
  endforeach()
endif()

if(KILN_BUILD_TESTS)
  enable_testing()
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${PROJECT_SOURCE_DIR}/tests/environment.cmake)
  add_subdirectory(tests)
endif()
if(KILN_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(KILN_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(KILN_INSTALL)
  include(tools/cmake/install.cmake)
endif()
