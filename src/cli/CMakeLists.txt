convoy_module(cli
  SOURCES advice.cpp arguments.cpp bench.cpp compare.cpp convert.cpp convert_options.cpp devices.cpp
          doctor.cpp economy.cpp export.cpp fit.cpp forecast.cpp gpu.cpp inspect.cpp job_arguments.cpp
          job_steps.cpp launch.cpp order.cpp plan.cpp resume.cpp run.cpp sample.cpp saving_steps.cpp
          script.cpp setup.cpp site.cpp sources.cpp stage.cpp status.cpp submit.cpp train.cpp trained.cpp
          workload.cpp
  USES cluster convert model runtime selftest engine_cpu comm_mpi
  PRIVATE Boost::program_options)
target_compile_definitions(convoy_cli PRIVATE CONVOY_VERSION="${PROJECT_VERSION}")

# What doctor says the program was built against.
find_file(oneDNN_VERSION_HEADER oneapi/dnnl/dnnl_version.h HINTS ${oneDNN_INCLUDE_DIR} REQUIRED)
file(STRINGS ${oneDNN_VERSION_HEADER} onednn REGEX "^#define DNNL_VERSION_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" onednn "${onednn}")
list(JOIN onednn . onednn)
target_compile_definitions(convoy_cli PRIVATE CONVOY_ONEDNN_VERSION="${onednn}"
  CONVOY_HDF5_VERSION="${HDF5_VERSION}" CONVOY_MPI_STANDARD="${MPI_CXX_VERSION}")
