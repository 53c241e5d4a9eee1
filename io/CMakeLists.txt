# Protobuf's own package file knows the libraries that newer versions need; Debian 12 has none.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED)
endif()
find_package(ZLIB REQUIRED)
find_package(PNG REQUIRED)
find_package(JPEG REQUIRED)
find_path(KILN_LEVELDB_INCLUDE_DIR leveldb/table.h REQUIRED)
include(${PROJECT_SOURCE_DIR}/tools/cmake/find_leveldb.cmake)

set(generated_dir ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(generated)
foreach(name graph model)
  set(stem ${generated_dir}/io/proto/${name}.pb)
  add_custom_command(OUTPUT ${stem}.cc ${stem}.h
    COMMAND ${CMAKE_COMMAND} -E make_directory ${generated_dir}
    COMMAND protobuf::protoc --cpp_out=${generated_dir} -I${PROJECT_SOURCE_DIR}
            ${CMAKE_CURRENT_SOURCE_DIR}/proto/${name}.proto
    DEPENDS proto/graph.proto proto/${name}.proto
    VERBATIM)
  list(APPEND generated ${stem}.cc)
endforeach()
set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS "-w;-O1")

add_library(kiln_io ${generated}
  arrays/npy.cc
  arrays/npz.cc
  checkpoint/crc32c.cc
  checkpoint/paths.cc
  checkpoint/reader.cc
  checkpoint/slice.cc
  checkpoint/table.cc
  checkpoint/writer.cc
  control/calls.cc
  control/contexts.cc
  control/flat_scope.cc
  control/flat_writer.cc
  control/flow_graph.cc
  control/function_body.cc
  control/functions.cc
  control/lift_conds.cc
  control/lift_loops.cc
  control/lifter.cc
  control/loop_builder.cc
  control/special_forms.cc
  control/tensor_arrays.cc
  files/compression.cc
  files/expansion.cc
  files/file.cc
  files/file_kind.cc
  files/proto_file.cc
  graph/attr_proto.cc
  graph/export.cc
  graph/graph_writer.cc
  graph/import_nodes.cc
  graph/import_record.cc
  graph/needed_nodes.cc
  graph/node_adder.cc
  graph/node_list.cc
  graph/sort_nodes.cc
  graph/tensor_proto.cc
  graph/unsupported_outputs.cc
  image/image.cc
  image/jpeg.cc
  image/png.cc
  model/collections.cc
  model/import.cc
  model/meta_graph_writer.cc
  model/model.cc
  model/model_file.cc
  model/saver.cc
  model/saver_keys.cc
)
add_library(kiln::io ALIAS kiln_io)
kiln_configure_library(kiln_io)
kiln_compile_by_folder(kiln_io)
target_include_directories(kiln_io SYSTEM PRIVATE ${generated_dir} ${KILN_LEVELDB_INCLUDE_DIR})
set_target_properties(kiln_io PROPERTIES KILN_GENERATED_DIR ${generated_dir})
target_link_libraries(kiln_io PUBLIC kiln::kiln PRIVATE
  kiln_internal protobuf::libprotobuf ZLIB::ZLIB PNG::PNG JPEG::JPEG kiln::leveldb)
