# The settings that Kiln's own targets share. None of them reaches a program that links Kiln.

# What code needs in order to include the headers under runtime/ and ops/.
add_library(kiln_internal INTERFACE)
target_include_directories(kiln_internal INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_link_libraries(kiln_internal INTERFACE
  absl::flat_hash_map absl::flat_hash_set absl::hash absl::inlined_vector absl::strings
  $<BUILD_INTERFACE:Eigen3::Eigen>)

# Language level and warnings.
function(kiln_configure_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic
                         $<$<BOOL:${KILN_WARNINGS_AS_ERRORS}>:-Werror>)
  # Checks the annotations on mutexes; see runtime/base/mutex.h.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:Clang>:-Wthread-safety>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_CXX_COMPILER_VERSION VERSION_GREATER_EQUAL 19)
    # It reports a deprecated call inside libstdc++ 12's own std::stable_sort.
    target_compile_options(${target} PRIVATE -Wno-deprecated-declarations)
  endif()
endfunction()

# A library that users link. Hot loops live in ops/kernels, which asks for -O3 itself; elsewhere
# -O2 runs as fast and compiles sooner.
function(kiln_configure_library target)
  kiln_configure_target(${target})
  target_include_directories(${target} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O2>
                         $<$<BOOL:${KILN_BUILD_FUZZERS}>:-fsanitize=fuzzer-no-link>)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
endfunction()

# Adds every source in the folders, so that a new file needs no line anywhere.
function(kiln_add_folders target)
  foreach(folder IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH folder NORMALIZE)
    cmake_path(APPEND folder *.cc OUTPUT_VARIABLE pattern)
    file(GLOB sources CONFIGURE_DEPENDS ${pattern})
    target_sources(${target} PRIVATE ${sources})
  endforeach()
endfunction()

# With KILN_UNITY_BUILD, the target's sources in one folder compile together, and so parse the
# standard headers once. File-local names must therefore differ within a folder.
function(kiln_compile_by_folder target)
  if(NOT KILN_UNITY_BUILD)
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  # GCC takes an included source for a header, in which an unnamed namespace would be a fault.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cc$")
  list(FILTER sources EXCLUDE REGEX "\\.pb\\.cc$")
  foreach(source IN LISTS sources)
    cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE folder)
    cmake_path(GET folder PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Shortens a clean build further, by parsing other libraries' headers once for the whole target.
# It is left out under ccache, which does not cache a source that uses a precompiled header.
function(kiln_precompile target)
  if(KILN_UNITY_BUILD AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    target_precompile_headers(${target} PRIVATE ${ARGN})
  endif()
endfunction()

# Adds `void add_PART_ops(OpRegistry&)` to the target, which registers the ops in its sources.
function(kiln_list_ops target part)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "/ops/.*\\.cc$")
  set(script ${PROJECT_SOURCE_DIR}/tools/cmake/write_op_list.cmake)
  set(op_list ${CMAKE_CURRENT_BINARY_DIR}/${part}_op_list.cc)
  add_custom_command(OUTPUT ${op_list}.stamp BYPRODUCTS ${op_list} DEPENDS ${script} ${sources}
    COMMAND ${CMAKE_COMMAND} "-DSOURCES=${sources}" -DPART=${part} -DOUTPUT=${op_list} -P ${script}
    COMMAND ${CMAKE_COMMAND} -E touch ${op_list}.stamp
    VERBATIM)
  add_library(kiln_${part}_op_list OBJECT ${op_list} ${op_list}.stamp)
  kiln_configure_target(kiln_${part}_op_list)
  set_target_properties(kiln_${part}_op_list PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:kiln_${part}_op_list>)
  if(NOT part STREQUAL "core")
    # Whichever of the target's objects a program uses then brings the list along; see that header.
    target_compile_definitions(${target} PRIVATE KILN_OP_LIST=${part}_op_list)
    target_compile_options(${target} PRIVATE "SHELL:-include ops/op_list_anchor.h")
  endif()
endfunction()
