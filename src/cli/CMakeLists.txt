add_executable(convoy
  arguments.cpp bench.cpp convert.cpp export.cpp inspect.cpp launch.cpp main.cpp resources.cpp
  setup.cpp train.cpp)
target_link_libraries(convoy PRIVATE
  convoy_convert convoy_model convoy_runtime convoy_engine_cpu convoy_comm_mpi
  Boost::program_options)
target_compile_definitions(convoy PRIVATE CONVOY_VERSION="${PROJECT_VERSION}")
# Exported symbols give a crash's backtrace its names.
set_target_properties(convoy PROPERTIES ENABLE_EXPORTS ON)
