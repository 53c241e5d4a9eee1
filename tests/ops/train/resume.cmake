# Runs a short form of examples/fashion_mnist.cc, whose path is PROGRAM, under FOLDER: once without
# a break, and once stopped and resumed. Both must learn, and end with the same weights.
function(train checkpoints)
  execute_process(COMMAND ${PROGRAM} --steps 40 --checkpoints ${FOLDER}/${checkpoints} ${ARGN}
                  OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  set(output "${output}" PARENT_SCOPE)
endfunction()

file(REMOVE_RECURSE ${FOLDER})
train(unbroken)
if(NOT output MATCHES "Test accuracy: [6-9][0-9]\\.[0-9]+%\nChecksum of the weights: [0-9a-f]+")
  message(FATAL_ERROR "The net did not learn:\n${output}")
endif()
set(ending "${CMAKE_MATCH_0}")

train(resumed --stop-at 17)
train(resumed)
if(NOT output MATCHES "Resuming from [^\n]*model-17\n.*${ending}")
  message(FATAL_ERROR "The resumed run does not end with\n${ending}\n${output}")
endif()
