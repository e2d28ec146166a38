convoy_module(runtime
  SOURCES bench.cpp bound_program.cpp checkpoint.cpp class_scorers.cpp cores.cpp data_budget.cpp
          evaluation.cpp executor.cpp feeder.cpp footprint.cpp gpu_signs.cpp import.cpp
          inference.cpp limits.cpp metrics.cpp picture_scorers.cpp process.cpp rank.cpp
          safetensors.cpp sampler.cpp selection.cpp timekeeper.cpp trainer.cpp updater.cpp
          variables.cpp weight_file.cpp
  USES plan data quality run
  PRIVATE convoy_kernels Threads::Threads)
