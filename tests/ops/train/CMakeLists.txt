kiln_add_test(train_test SOURCES keras_layers_test.cc layers_test.cc optimizers_test.cc updates_test.cc
              LIBRARIES kiln_test_allocations)
kiln_add_test(batcher_test SOURCES batcher_test.cc LIBRARIES kiln_test_allocations)
