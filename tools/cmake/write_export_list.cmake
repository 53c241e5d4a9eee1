# cmake -DNM=PROGRAM -DARCHIVES=FILES -DHEADERS=FOLDER -DOUTPUT=FILE -P write_export_list.cmake:
# writes the linker's version script for libkiln.so.
#
# The archives are compiled with hidden visibility, which each public header lifts for what it
# declares. Two kinds of symbol stay visible all the same, and this script hides them: instances of
# other libraries' templates, and the members of classes that a public header only names, such as
# `class GraphStore;` or `friend struct HandleAccess;`. It lists symbols one by one, because GNU ld
# does not let one pattern make an exception to another.
cmake_minimum_required(VERSION 3.22)

file(GLOB_RECURSE headers ${HEADERS}/*.h)
set(named "")
set(defined "")
foreach(header IN LISTS headers)
  file(READ ${header} text)
  string(REGEX REPLACE "//[^\n]*" "" text "${text}")
  string(REPLACE ";" "@" text "${text}")  # A semicolon would split a CMake list.
  string(REGEX MATCHALL "(class|struct) [A-Za-z0-9_]+@" found "${text}")
  list(APPEND named ${found})
  string(REGEX MATCHALL "(class|struct) [A-Za-z0-9_]+ (final|:|{)" found "${text}")
  list(APPEND defined ${found})
endforeach()
list(TRANSFORM named REPLACE "^[a-z]+ ([A-Za-z0-9_]+).*" "\\1")
list(TRANSFORM defined REPLACE "^[a-z]+ ([A-Za-z0-9_]+).*" "\\1")
list(REMOVE_DUPLICATES named)
list(REMOVE_ITEM named ${defined})

# Sets `result` to the archives' symbols. They come in the same order with and without --demangle.
function(list_symbols result)
  execute_process(COMMAND ${NM} --extern-only --defined-only --no-sort ${ARGN} ${ARCHIVES}
                  OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  string(REPLACE ";" "@" listing "${listing}")  # A demangled `requires` clause may have one.
  string(REGEX MATCHALL "[0-9a-f]+ [A-Za-z] [^\n]+" lines "${listing}")
  list(TRANSFORM lines REPLACE "^[0-9a-f]+ [A-Za-z] " "")
  set(${result} "${lines}" PARENT_SCOPE)
endfunction()
list_symbols(mangled_names)
list_symbols(cpp_names --demangle)

# A mangled name in namespace kiln starts with N4kiln. Before that may come the mark of a vtable,
# a typeinfo, or a function's static variable.
set(in_kiln "^_Z(T[VIS]|Z|GVZ)?N[KRO]*(4kiln|St4hashIN4kiln)")
# A parameter of an internal type, which comes after the parenthesis, does not count.
list(JOIN named "|" named)
set(in_named_class "^[^(]*::(${named})(::|$)")
set(symbols "")
foreach(mangled cpp IN ZIP_LISTS mangled_names cpp_names)
  if(mangled MATCHES "${in_kiln}" AND NOT cpp MATCHES "${in_named_class}")
    list(APPEND symbols "${mangled}")
  endif()
endforeach()
list(REMOVE_DUPLICATES symbols)
list(JOIN symbols ";\n" symbols)
file(WRITE ${OUTPUT} "{\nglobal:\n${symbols};\nlocal: *;\n};\n")
