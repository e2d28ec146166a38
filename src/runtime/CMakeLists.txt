convoy_module(runtime
  SOURCES bench.cpp bound_program.cpp checkpoint.cpp class_scorers.cpp confusion.cpp cores.cpp
          data_budget.cpp divergence.cpp evaluation.cpp executor.cpp export.cpp feeder.cpp footprint.cpp
          gpu_signs.cpp import.cpp inference.cpp limits.cpp metrics.cpp picture_scorers.cpp
          prediction.cpp process.cpp rank.cpp routine.cpp safetensors.cpp sampler.cpp savings.cpp
          selection.cpp signals.cpp text_sampler.cpp timekeeper.cpp trainer.cpp update_writer.cpp
          updater.cpp value_probe.cpp variables.cpp weight_file.cpp
  USES plan data quality run
  PRIVATE convoy_kernels Threads::Threads)
