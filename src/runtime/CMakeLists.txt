convoy_module(runtime
  SOURCES bench.cpp checkpoint.cpp cores.cpp data_budget.cpp evaluation.cpp executor.cpp feeder.cpp
          footprint.cpp gpu_signs.cpp import.cpp limits.cpp process.cpp rank.cpp safetensors.cpp
          selection.cpp timekeeper.cpp trainer.cpp updater.cpp variables.cpp
  USES plan data run
  PRIVATE convoy_kernels Threads::Threads)
