# cmake -DSOURCES=FILE;... -DPART=NAME -DOUTPUT=FILE -P write_op_list.cmake: writes add_PART_ops(),
# which calls each function whose definition starts `void register_NAME(OpRegistry& registry) {`.
set(declarations "")
set(calls "")
foreach(source IN LISTS SOURCES)
  file(STRINGS ${source} lines REGEX "^void register_[a-z0-9_]+\\(OpRegistry& registry\\) {")
  string(REGEX MATCHALL "void register_[a-z0-9_]+" starts "${lines}")
  foreach(start IN LISTS starts)
    string(REPLACE "void " "" name "${start}")
    string(APPEND declarations "void ${name}(OpRegistry& registry);\n")
    string(APPEND calls "  ${name}(registry);\n")
  endforeach()
endforeach()

# A model file may hold any op, so a program that reads one needs the extended ops too.
if(PART STREQUAL "io")
  set(needs "extern const char extended_op_list;\nextern const char* const io_needs = &extended_op_list;\n")
endif()

# This leaves an unchanged file alone, so that it is not compiled again.
file(CONFIGURE OUTPUT ${OUTPUT} @ONLY CONTENT [=[
namespace kiln {
class OpRegistry;
@declarations@
extern const char @PART@_op_list = 0;
@needs@void add_@PART@_ops([[maybe_unused]] OpRegistry& registry) {
@calls@}
}  // namespace kiln
]=])
