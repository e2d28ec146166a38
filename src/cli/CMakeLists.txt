include(Embed)
convoy_embed_toml(templates.inc ${PROJECT_SOURCE_DIR}/jobs)

convoy_module(cli
  SOURCES advice.cpp agreement.cpp answer_writers.cpp answers.cpp arguments.cpp bench.cpp compare.cpp
          completion.cpp convert.cpp convert_options.cpp devices.cpp doctor.cpp economy.cpp eval.cpp
          export.cpp fit.cpp forecast.cpp gpu.cpp inference_rank.cpp inspect.cpp job_arguments.cpp
          job_steps.cpp launch.cpp model_inputs.cpp new.cpp order.cpp plan.cpp platform.cpp predict.cpp
          predict_inputs.cpp prompt.cpp report.cpp resume.cpp run.cpp sample.cpp saving_steps.cpp
          scaling.cpp script.cpp setup.cpp site.cpp sources.cpp stage.cpp status.cpp submit.cpp
          conv_review.cpp gpu_settings.cpp gpu_target.cpp
          init_weights.cpp output_names.cpp sweep_check.cpp
          array_options.cpp held_out.cpp reading_time.cpp split_choice.cpp
          templates.cpp train.cpp trained.cpp variant.cpp workload.cpp
  USES cluster convert model report runtime selftest engine_cpu comm_mpi
  PRIVATE Boost::program_options)
target_include_directories(convoy_cli PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(convoy_cli PRIVATE CONVOY_VERSION="${PROJECT_VERSION}")

# What doctor says the program was built against.
find_file(oneDNN_VERSION_HEADER oneapi/dnnl/dnnl_version.h HINTS ${oneDNN_INCLUDE_DIR} REQUIRED)
file(STRINGS ${oneDNN_VERSION_HEADER} onednn REGEX "^#define DNNL_VERSION_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" onednn "${onednn}")
list(JOIN onednn . onednn)
target_compile_definitions(convoy_cli PRIVATE CONVOY_ONEDNN_VERSION="${onednn}"
  CONVOY_HDF5_VERSION="${HDF5_VERSION}" CONVOY_MPI_STANDARD="${MPI_CXX_VERSION}")
