cmake_minimum_required(VERSION 3.20)
project(arena LANGUAGES CXX)

find_package(rillet REQUIRED)
add_executable(arena arena.cc)
target_link_libraries(arena PRIVATE rillet::memory)
