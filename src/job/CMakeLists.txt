convoy_module(job
  SOURCES augment.cpp blocks.cpp data.cpp job.cpp keys.cpp network.cpp optimizer.cpp overrides.cpp
          pytorch_names.cpp resolved.cpp schedule.cpp section.cpp sweep.cpp task.cpp toml.cpp
  USES base
  PRIVATE toml_headers)
# The macros of toml_library.h must not reach other files.
set_source_files_properties(toml.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
