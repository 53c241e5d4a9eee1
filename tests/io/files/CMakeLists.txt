kiln_add_test(files_test SOURCES gzip_test.cc output_test.cc LIBRARIES kiln::io ZLIB::ZLIB)
