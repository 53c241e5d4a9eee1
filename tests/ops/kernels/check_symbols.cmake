# Fails if one of OBJECTS, the kernels compiled for ISA, holds code that could run on a machine
# without that instruction set: a weak symbol that another copy may define too, or an initializer.
set(escapes "")
foreach(object IN LISTS OBJECTS)
  execute_process(COMMAND ${NM} --defined-only ${object}
                  OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " [WVu] [^\n]+|_GLOBAL__sub_I[^\n]+" symbols "${listing}")
  # Mangled names spell a namespace as its length and its name.
  list(FILTER symbols EXCLUDE REGEX "7kernels[0-9]+${ISA}|kiln_eigen_${ISA}")
  if(ISA STREQUAL "baseline")
    # Every machine can run these, and Eigen's NEON header has one.
    list(FILTER symbols EXCLUDE REGEX "^_GLOBAL__sub_I")
  endif()
  foreach(symbol IN LISTS symbols)
    string(APPEND escapes "\n  ${object}: ${symbol}")
  endforeach()
endforeach()
if(NOT OBJECTS)
  message(FATAL_ERROR "No object files were given for ${ISA}.")
elseif(escapes)
  message(FATAL_ERROR "These symbols escape the ${ISA} copy (c++filt decodes them):${escapes}")
endif()
