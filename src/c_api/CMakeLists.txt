file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(tensorflow SHARED ${sources})
set_target_properties(tensorflow PROPERTIES SOVERSION 2)
target_compile_definitions(tensorflow PRIVATE RILLET_VERSION="${PROJECT_VERSION}")
target_link_libraries(tensorflow PRIVATE rillet_session)
target_include_directories(tensorflow INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_options(tensorflow PRIVATE LINKER:--no-undefined
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
