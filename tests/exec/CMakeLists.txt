find_package(ZLIB REQUIRED)

# A program of its own, because it replaces operator new.
rillet_test(exec rillet_test_graphs ZLIB::ZLIB)
target_sources(exec_test PRIVATE ../ops/fixture.cc)
