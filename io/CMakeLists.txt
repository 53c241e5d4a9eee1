include(${PROJECT_SOURCE_DIR}/tools/cmake/find_protobuf.cmake)
find_package(ZLIB REQUIRED)
find_package(PNG REQUIRED)
find_package(JPEG REQUIRED)
find_package(GIF REQUIRED)
find_path(KILN_LEVELDB_INCLUDE_DIR leveldb/table.h REQUIRED)
include(${PROJECT_SOURCE_DIR}/tools/cmake/find_leveldb.cmake)
find_path(KILN_EXIF_INCLUDE_DIR libexif/exif-data.h REQUIRED)
include(${PROJECT_SOURCE_DIR}/tools/cmake/find_exif.cmake)
find_path(KILN_ZIP_INCLUDE_DIR zip.h REQUIRED)
include(${PROJECT_SOURCE_DIR}/tools/cmake/find_zip.cmake)

set(generated_dir ${CMAKE_CURRENT_BINARY_DIR}/generated)
set(generated)
foreach(name graph model summary)
  set(stem ${generated_dir}/io/tensorflow/format/${name}.pb)
  add_custom_command(OUTPUT ${stem}.cc ${stem}.h
    COMMAND ${CMAKE_COMMAND} -E make_directory ${generated_dir}
    COMMAND protobuf::protoc --cpp_out=${generated_dir} -I${PROJECT_SOURCE_DIR}
            ${CMAKE_CURRENT_SOURCE_DIR}/tensorflow/format/${name}.proto
    DEPENDS tensorflow/format/graph.proto tensorflow/format/${name}.proto
    VERBATIM)
  list(APPEND generated ${stem}.cc)
endforeach()
set_source_files_properties(${generated} PROPERTIES COMPILE_OPTIONS "-w;-O1")
# It reads every byte of a checkpoint, and is many times slower in a build that is not optimized.
set_source_files_properties(files/crc32c.cc PROPERTIES COMPILE_OPTIONS -O2 SKIP_PRECOMPILE_HEADERS ON)

add_library(kiln_io STATIC ${generated})
# From the bottom to the top: a folder includes only those before it.
kiln_add_folders(kiln_io
  files arrays images
  tensorflow/format tensorflow/checkpoint tensorflow/summaries tensorflow/export
  tensorflow/import/nodes tensorflow/import/structure tensorflow/import
  ops/* model)
kiln_configure_library(kiln_io)
kiln_compile_by_folder(kiln_io)
kiln_list_ops(kiln_io io)
target_include_directories(kiln_io SYSTEM PRIVATE
  ${generated_dir} ${KILN_LEVELDB_INCLUDE_DIR} ${KILN_EXIF_INCLUDE_DIR} ${KILN_ZIP_INCLUDE_DIR})
set_target_properties(kiln_io PROPERTIES KILN_GENERATED_DIR ${generated_dir})
target_link_libraries(kiln_io PUBLIC kiln_extended PRIVATE
  kiln_internal protobuf::libprotobuf ZLIB::ZLIB PNG::PNG JPEG::JPEG GIF::GIF
  kiln::leveldb kiln::exif kiln::zip)
