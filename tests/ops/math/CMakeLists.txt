kiln_add_test(cost_test SOURCES cost_test.cc)
kiln_add_test(elementwise_test SOURCES elementwise_test.cc)
kiln_add_test(products_test SOURCES products_test.cc)
