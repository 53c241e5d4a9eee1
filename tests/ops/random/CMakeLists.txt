kiln_add_test(stream_test SOURCES stream_test.cc)
