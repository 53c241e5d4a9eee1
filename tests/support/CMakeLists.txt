# Objects, not an archive, so that the counting allocator always replaces the system's.
add_library(kiln_test_allocations OBJECT allocations.cc)
kiln_configure_target(kiln_test_allocations)
target_include_directories(kiln_test_allocations PUBLIC ${PROJECT_SOURCE_DIR})
