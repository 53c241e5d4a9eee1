# Runs examples/fine_tune.cc, whose path is PROGRAM, on the tiny models in MODELS, under FOLDER: once
# without a break, and once in two parts. It must learn, warn of nothing, and export the same weights.
function(tune out steps)
  execute_process(COMMAND ${PROGRAM} --model ${MODELS}/sharpener --features ${MODELS}/features
                          --size 16 --steps ${steps} --out ${FOLDER}/${out}
                  OUTPUT_VARIABLE output ERROR_VARIABLE warnings RESULT_VARIABLE status)
  if(NOT status EQUAL 0 OR warnings)
    message(FATAL_ERROR "fine_tune ended with ${status}:\n${output}${warnings}")
  endif()
  file(SHA256 ${FOLDER}/${out}/tuned/variables/variables.data-00000-of-00001 weights)
  set(weights ${weights} PARENT_SCOPE)
  set(output "${output}" PARENT_SCOPE)
endfunction()

file(REMOVE_RECURSE ${FOLDER})
tune(unbroken 150)
if(NOT output MATCHES " 0  test loss ([0-9.]+)\n.* 150  test loss ([0-9.]+)\n"
   OR NOT CMAKE_MATCH_2 LESS CMAKE_MATCH_1)
  message(FATAL_ERROR "The model did not learn:\n${output}")
endif()
set(unbroken ${weights})

tune(resumed 11)
if(weights STREQUAL unbroken)
  message(FATAL_ERROR "The export does not have the tuned weights")
endif()
tune(resumed 150)
if(NOT output MATCHES "Resuming from [^\n]*model-11\n" OR NOT weights STREQUAL unbroken)
  message(FATAL_ERROR "The resumed run does not end with the same weights:\n${output}")
endif()
