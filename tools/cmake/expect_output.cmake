# Runs COMMAND, and fails unless it succeeds and prints what each regex in EXPECT matches, in order.
execute_process(COMMAND ${COMMAND} RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "${COMMAND} ended with ${status}:\n${output}")
endif()

set(rest "${output}")
foreach(pattern IN LISTS EXPECT)
  if(NOT rest MATCHES "${pattern}(.*)")
    message(FATAL_ERROR "'${pattern}' is missing, or out of order, in:\n${output}")
  endif()
  set(rest "${CMAKE_MATCH_${CMAKE_MATCH_COUNT}}")
endforeach()
