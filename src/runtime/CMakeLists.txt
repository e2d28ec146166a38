convoy_module(runtime
  SOURCES bench.cpp checkpoint.cpp cores.cpp evaluation.cpp executor.cpp feeder.cpp gpu_signs.cpp
          import.cpp process.cpp rank.cpp run_folder.cpp safetensors.cpp trainer.cpp updater.cpp variables.cpp
  USES plan data
  PRIVATE convoy_kernels)
