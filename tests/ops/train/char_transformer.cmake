# Runs a short form of examples/char_transformer.cc, whose path is PROGRAM, under FOLDER: once
# without a break, and once stopped and resumed. Both must learn, and end with the same weights and
# sample. The program KILN then runs the export.
function(expect pattern)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output ERROR_VARIABLE output
                  RESULT_VARIABLE status)
  if(NOT "${output}status ${status}" MATCHES "${pattern}")
    message(FATAL_ERROR "'${pattern}' is missing from what '${ARGN}' gave:\n${output}${status}")
  endif()
  set(matched "${CMAKE_MATCH_1}" PARENT_SCOPE)
endfunction()

file(REMOVE_RECURSE ${FOLDER})
string(REPEAT "abcdefg\n" 100 text)
file(WRITE ${FOLDER}/unix.txt "${text}")
string(ASCII 239 187 191 byte_order_mark)
string(REPLACE "\n" "\r\n" text "${byte_order_mark}${text}")
file(WRITE ${FOLDER}/windows.txt "${text}")
string(REPEAT "another text\n" 100 text)
file(WRITE ${FOLDER}/other.txt "${text}")
file(WRITE ${FOLDER}/short.txt "short")

set(train ${PROGRAM} --steps 20 --prompt abc --sample 4 --text)
set(ending "(A sample:.*Checksum of the weights: [0-9a-f]+).*status 0")
expect("held-out text [01]\\..*${ending}" ${train} ${FOLDER}/unix.txt --out ${FOLDER}/unbroken)
set(unbroken "${matched}")

# The same text, as an editor on Windows saves it, is the same run.
set(resumed --out ${FOLDER}/resumed)
expect("Stopped.*status 0" ${train} ${FOLDER}/windows.txt ${resumed} --stop-at 7)
expect("trained on another text.*status 1" ${train} ${FOLDER}/other.txt ${resumed})
expect("Resuming from [^\n]*model-7\n.*${ending}" ${train} ${FOLDER}/unix.txt ${resumed})
if(NOT matched STREQUAL unbroken)
  message(FATAL_ERROR "The resumed run ends with\n${matched}\nand the unbroken one with\n${unbroken}")
endif()

expect("short.txt has 5 bytes.*status 1" ${train} ${FOLDER}/short.txt ${resumed})
expect("cannot read [^\n]*missing.txt.*status 1" ${train} ${FOLDER}/missing.txt ${resumed})

# After "abc" comes "d", which is 100.
expect("int64 .1. .100..*status 0" ${KILN} run ${FOLDER}/resumed/saved_model --signature
       serving_default --feed prompts=${FOLDER}/resumed/prompt.npy --fetch next)
# The log holds the graph.
expect("net/multi_head_attention.*status 0" ${KILN} inspect ${FOLDER}/resumed/logs)
