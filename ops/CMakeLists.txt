kiln_add_folders(kiln . common kernels autodiff train)
# One folder a family of ops.
kiln_add_folders(kiln array control custom image math nn random state)
add_subdirectory(kernels/loops)

file(GLOB_RECURSE op_sources CONFIGURE_DEPENDS *.cc)
set(script ${PROJECT_SOURCE_DIR}/tools/cmake/write_op_list.cmake)
set(op_list ${CMAKE_CURRENT_BINARY_DIR}/op_list.cc)
add_custom_command(OUTPUT ${op_list}.stamp BYPRODUCTS ${op_list} DEPENDS ${script} ${op_sources}
  COMMAND ${CMAKE_COMMAND} -DOPS=${CMAKE_CURRENT_SOURCE_DIR} -DOUTPUT=${op_list} -P ${script}
  COMMAND ${CMAKE_COMMAND} -E touch ${op_list}.stamp
  VERBATIM)
add_library(kiln_op_list OBJECT ${op_list} ${op_list}.stamp)
kiln_configure_target(kiln_op_list)
set_target_properties(kiln_op_list PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_sources(kiln PRIVATE $<TARGET_OBJECTS:kiln_op_list>)
