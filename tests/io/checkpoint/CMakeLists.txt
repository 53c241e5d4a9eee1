kiln_add_test(checkpoint_test SOURCES checkpoint_test.cc LIBRARIES kiln::io)
