# rillet_layer(NAME [libraries...]) builds every source under the current folder as rillet_NAME.
function(rillet_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_library(rillet_${name} STATIC ${sources})
  target_include_directories(rillet_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src
                                                   ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(rillet_${name} PUBLIC ${ARGN})
endfunction()

# rillet_test(NAME [libraries...]) builds every source under the current folder as NAME_test.
function(rillet_test name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name}_test ${sources})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR})
  # Test bodies are long and run once, so optimising them only slows the build.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE ${ARGN} GTest::gmock GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

# Adds each folder under the current one that has a CMakeLists.txt.
function(rillet_add_folders)
  file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(list IN LISTS lists)
    cmake_path(GET list PARENT_PATH folder)
    add_subdirectory(${folder})
  endforeach()
endfunction()
