find_package(ZLIB REQUIRED)

rillet_test(ops rillet_session rillet_test_support ZLIB::ZLIB)
