convoy_tests(runtime
  SOURCES allocation_test.cpp cores_test.cpp gpu_signs_test.cpp safetensors_test.cpp
          savings_test.cpp
  USES runtime model engine_cpu comm_mpi)
