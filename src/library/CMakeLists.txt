# librillet.so: the layers, with only what include/rillet declares left visible.
add_library(rillet_shared SHARED $<TARGET_OBJECTS:rillet_session>)
add_library(rillet::rillet ALIAS rillet_shared)
set_target_properties(rillet_shared PROPERTIES OUTPUT_NAME rillet EXPORT_NAME rillet LINKER_LANGUAGE CXX
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(rillet_shared INTERFACE cxx_std_20)
target_include_directories(rillet_shared
                           INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(rillet_shared PRIVATE rillet_session)
target_link_options(rillet_shared PRIVATE LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
