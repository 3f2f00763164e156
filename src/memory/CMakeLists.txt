rillet_layer(memory rillet_base)
# Merging neighbouring stores into vectors stalls the loads that follow them.
set_source_files_properties(bfc_allocator.cc pool_allocator.cc
                            PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Skylake decodes a jump that crosses a 32-byte boundary slowly, and these paths are mostly jumps.
  set_property(SOURCE bfc_allocator.cc pool_allocator.cc APPEND
               PROPERTY COMPILE_OPTIONS -Wa,-mbranches-within-32B-boundaries)
endif()

# librillet-memory.so: this layer alone.
add_library(rillet_memory_shared SHARED $<TARGET_OBJECTS:rillet_memory>)
add_library(rillet::memory ALIAS rillet_memory_shared)
set_target_properties(rillet_memory_shared PROPERTIES OUTPUT_NAME rillet-memory EXPORT_NAME memory
                      LINKER_LANGUAGE CXX SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(rillet_memory_shared INTERFACE cxx_std_20)
target_include_directories(rillet_memory_shared
                           INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(rillet_memory_shared PRIVATE rillet_base)
target_link_options(rillet_memory_shared PRIVATE LINKER:--no-undefined
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/library/exports.map)
