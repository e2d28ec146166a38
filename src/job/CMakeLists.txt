convoy_module(job USES base
  PRIVATE toml_headers)
# The macros of toml_library.h must not reach other files.
set_source_files_properties(toml.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
