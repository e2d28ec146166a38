convoy_tests(pt2 USES pt2)
target_include_directories(test_pt2 PRIVATE ${PROJECT_SOURCE_DIR}/src)
add_dependencies(test_pt2 convoy_format_plugins)
