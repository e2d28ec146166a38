convoy_module(runtime
  SOURCES bench.cpp checkpoint.cpp cores.cpp evaluation.cpp executor.cpp import.cpp process.cpp
          run_folder.cpp safetensors.cpp trainer.cpp updater.cpp variables.cpp
  USES plan data
  PRIVATE convoy_kernels)
