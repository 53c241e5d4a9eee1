kiln_add_test(checkpoint_test
  SOURCES checkpoint_test.cc savers_test.cc state_file_test.cc tensorflow_2_test.cc
  LIBRARIES kiln::io)
