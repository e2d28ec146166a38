include(Embed)
convoy_embed_words(pytorch_results.inc ${PROJECT_SOURCE_DIR}/tests/fixtures/op_results.bin)

convoy_module(selftest USES model)
target_include_directories(convoy_selftest PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
