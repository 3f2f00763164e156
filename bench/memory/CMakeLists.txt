find_package(nlohmann_json CONFIG REQUIRED)

# Only `./dev bench memory` builds these.
add_executable(memory_bench EXCLUDE_FROM_ALL memory_bench.cc)
target_link_libraries(memory_bench PRIVATE rillet_memory ${CMAKE_DL_LIBS})

add_executable(record_memory EXCLUDE_FROM_ALL record_memory.cc)
target_compile_options(record_memory PRIVATE -O0)
target_link_libraries(record_memory PRIVATE rillet_session nlohmann_json::nlohmann_json)
