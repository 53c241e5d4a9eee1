# Runs PROGRAM, which is trainer.cc, with the command RANKS under FOLDER. Whatever befalls a rank,
# the job must end with an error, and then resume to the very weights of an unbroken one.

# train(ENDING REGEX COMMAND...): the command must end in that way, and print what REGEX matches.
function(train ending expected)
  execute_process(COMMAND ${ARGN} TIMEOUT 60
                  RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(NOT status MATCHES "^${ending}$" OR NOT output MATCHES "${expected}")
    message(FATAL_ERROR "${ARGN}\nended with ${status}, and should print '${expected}':\n${output}")
  endif()
  set(weights "${CMAKE_MATCH_1}" PARENT_SCOPE)
endfunction()

set(error "[1-9][0-9]*")
set(job ${RANKS} 2 --mca odls_base_sigkill_timeout 0 ${PROGRAM})
file(REMOVE_RECURSE ${FOLDER})
file(MAKE_DIRECTORY ${FOLDER}/alone ${FOLDER}/unbroken ${FOLDER}/broken)

train(0 "^1 from step 0\nweights" ${PROGRAM} ${FOLDER}/alone)
train(0 "^2 from step 0\n(weights [0-9]+)" ${job} ${FOLDER}/unbroken)
set(unbroken "${weights}")
train(${error} "from step 0.*signal 9" ${job} ${FOLDER}/broken kill)
train(${error} "from step 10.*(bad data|rank 1 has failed)" ${job} ${FOLDER}/broken throw)
train(${error} "from step 10" ${job} ${FOLDER}/broken end)
train(${error} "job's timeout of 1000 ms" ${job} ${FOLDER}/broken stall)
train(0 "^2 from step 10\n${unbroken}\n" ${job} ${FOLDER}/broken)
