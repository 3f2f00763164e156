find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)

rillet_add_folders()
