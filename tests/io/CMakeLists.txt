# These folders mirror io/. fixtures/ has the files that the tests of several folders read.
find_package(ZLIB REQUIRED)

kiln_add_test(files_test LIBRARIES kiln::io ZLIB::ZLIB SOURCES
  files/file_kind_test.cc files/gzip_test.cc files/output_test.cc files/text_encoding_test.cc)
kiln_add_test(arrays_test LIBRARIES kiln::io SOURCES arrays/arrays_test.cc arrays/npz_test.cc)
kiln_add_test(images_test LIBRARIES kiln::io SOURCES
  images/images_test.cc images/orientation_test.cc)
kiln_add_test(io_test LIBRARIES kiln::io ZLIB::ZLIB SOURCES
  tensorflow/export/export_test.cc tensorflow/import/control_test.cc tensorflow/import/graph_test.cc
  tensorflow/import/needs_test.cc tensorflow/import/own_gradients_test.cc)
kiln_add_test(attributes_test LIBRARIES kiln::io SOURCES
  tensorflow/import/attributes_test.cc tensorflow/import/outputs_test.cc
  tensorflow/import/encoded_ragged_test.cc)
kiln_add_test(checkpoint_test LIBRARIES kiln::io SOURCES
  tensorflow/checkpoint/checkpoint_test.cc tensorflow/checkpoint/state_file_test.cc
  model/savers_test.cc model/tensorflow_2_test.cc)
kiln_add_test(dtypes_test LIBRARIES kiln::io SOURCES dtypes/dtypes_test.cc)
kiln_add_test(tables_test LIBRARIES kiln::io SOURCES model/tables_test.cc)
kiln_add_test(models_test LIBRARIES kiln::io kiln_test_allocations SOURCES
  model/call_test.cc model/event_log_test.cc model/loading_test.cc model/saved_model_test.cc)
kiln_add_test(file_ops_test LIBRARIES kiln::io SOURCES model/state_test.cc ops/file_ops_test.cc)

# For check_with_tensorflow.py and tests/python/test_summary_writer.py.
add_executable(write_samples write_samples.cc)
kiln_configure_target(write_samples)
target_compile_options(write_samples PRIVATE -O0)
target_include_directories(write_samples PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(write_samples PRIVATE kiln::io)
