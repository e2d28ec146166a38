include(Embed)
convoy_embed_toml(profiles.inc ${PROJECT_SOURCE_DIR}/pbs)

convoy_module(cluster
  SOURCES allocation.cpp cancel.cpp cards.cpp chain.cpp directives.cpp draft.cpp ending.cpp history.cpp
          measurements.cpp records.cpp request.cpp scheduler.cpp script.cpp site.cpp status.cpp submission.cpp
          sweep_status.cpp timing.cpp
  USES job plan run)
target_include_directories(convoy_cluster PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
if(CONVOY_MPIRUN_FOLDER)
  set_source_files_properties(script.cpp PROPERTIES
    COMPILE_DEFINITIONS CONVOY_MPIRUN_FOLDER="${CONVOY_MPIRUN_FOLDER}")
endif()
