# For tests/e2e/test_onnx.py. It has a main() of its own, and so cannot link convoy_test_support.
add_executable(write_onnx_cases write_onnx_cases.cpp ../support/guarded_run.cpp)
target_include_directories(write_onnx_cases PRIVATE ..)
target_compile_definitions(write_onnx_cases PRIVATE CONVOY_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(write_onnx_cases PRIVATE convoy_onnx convoy_selftest convoy_engine_cpu)
set_target_properties(write_onnx_cases PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
