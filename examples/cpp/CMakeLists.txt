# Builds on its own against an installed Rillet, or as a part of Rillet's build.
cmake_minimum_required(VERSION 3.20)
project(rillet_example LANGUAGES CXX)

if(NOT TARGET rillet::rillet)
  find_package(rillet REQUIRED)
endif()
add_executable(predict predict.cc)
target_link_libraries(predict PRIVATE rillet::rillet)
