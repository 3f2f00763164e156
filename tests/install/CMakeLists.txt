# The examples are built here too, so that they get the project's warnings and linters.
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/cpp examples)
add_executable(predict_c ${PROJECT_SOURCE_DIR}/examples/c/predict.c)
target_link_libraries(predict_c PRIVATE tensorflow)

# A sanitizer's runtime would have to come first in every client.
if(NOT CMAKE_CXX_FLAGS_RELEASE MATCHES "-fsanitize")
  find_package(Python3 REQUIRED COMPONENTS Interpreter)
  add_test(NAME install COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/install_test.py)
  set_tests_properties(install PROPERTIES ENVIRONMENT RILLET_BUILD=${PROJECT_BINARY_DIR})
endif()
