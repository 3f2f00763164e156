find_package(nlohmann_json CONFIG REQUIRED)

rillet_test(models rillet_session rillet_test_support nlohmann_json::nlohmann_json)
add_test(NAME models_faults COMMAND models_test --if-present ../shared/cases/faults
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

# Small exports of decoders, which like ../shared/models are not part of the project.
set(exports ${PROJECT_SOURCE_DIR}/../shared/cases/exports)
if(EXISTS ${exports})
  add_test(NAME models_decoding COMMAND models_test --gtest_filter=*.hf_*:*.jit_* ${exports}
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endif()
