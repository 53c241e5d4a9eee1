kiln_add_test(arrays_test
  SOURCES arrays_test.cc everyday_files_test.cc LIBRARIES kiln::io ZLIB::ZLIB)
