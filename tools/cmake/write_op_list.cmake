# cmake -DOPS=FOLDER -DOUTPUT=FILE -P write_op_list.cmake: writes add_builtin_ops(), which calls each
# function under FOLDER whose definition starts `void register_NAME(OpRegistry& registry) {`.
file(GLOB_RECURSE sources ${OPS}/*.cc)
set(declarations "")
set(calls "")
foreach(source IN LISTS sources)
  file(STRINGS ${source} lines REGEX "^void register_[a-z0-9_]+\\(OpRegistry& registry\\) {")
  string(REGEX MATCHALL "void register_[a-z0-9_]+" starts "${lines}")
  foreach(start IN LISTS starts)
    string(REPLACE "void " "" name "${start}")
    string(APPEND declarations "void ${name}(OpRegistry& registry);\n")
    string(APPEND calls "  ${name}(registry);\n")
  endforeach()
endforeach()

# This leaves an unchanged file alone, so that it is not compiled again.
file(CONFIGURE OUTPUT ${OUTPUT} @ONLY CONTENT [[
namespace kiln {
class OpRegistry;
@declarations@
void add_builtin_ops(OpRegistry& registry) {
@calls@}
}  // namespace kiln
]])
