add_subdirectory(library)

# Two programs, because the tests of faults fork and need a parent that has not used the device.
convoy_tests(simulator_math SOURCES math_test.cpp support.cpp)
convoy_tests(simulator_faults SOURCES faults_test.cpp nccl_test.cpp child.cpp support.cpp)
foreach(name simulator_math simulator_faults)
  target_link_libraries(test_${name} PRIVATE CUDA::cudart CUDA::cublas cuDNN NCCL ${CMAKE_DL_LIBS})
  add_dependencies(test_${name} convoy_simulator)
  set_tests_properties(${name} PROPERTIES
    TIMEOUT 120
    ENVIRONMENT "LD_PRELOAD=$<TARGET_FILE:convoy_simulator>"
    ENVIRONMENT_MODIFICATION "ASAN_OPTIONS=path_list_append:verify_asan_link_order=0")
endforeach()
