# The program carries the shipped profiles, so that it finds them wherever it is copied to.
file(GLOB profiles CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/pbs/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${profiles})
set(entries "")
foreach(profile ${profiles})
  get_filename_component(name ${profile} NAME_WE)
  file(READ ${profile} text)
  string(APPEND entries "{\"${name}\", R\"profile(${text})profile\"},\n")
endforeach()
file(CONFIGURE OUTPUT profiles.inc CONTENT "@entries@" @ONLY)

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
