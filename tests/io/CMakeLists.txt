find_package(ZLIB REQUIRED)
kiln_add_test(io_test SOURCES control_test.cc graph_test.cc needs_test.cc own_gradients_test.cc
              LIBRARIES kiln::io ZLIB::ZLIB)
add_subdirectory(arrays)
add_subdirectory(attributes)
add_subdirectory(checkpoint)
add_subdirectory(files)

# For check_with_tensorflow.py.
add_executable(write_samples write_samples.cc)
kiln_configure_target(write_samples)
target_compile_options(write_samples PRIVATE -O0)
target_link_libraries(write_samples PRIVATE kiln::io)
