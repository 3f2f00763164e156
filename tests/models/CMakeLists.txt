find_package(nlohmann_json CONFIG REQUIRED)

rillet_test(models rillet_session rillet_test_support nlohmann_json::nlohmann_json)
