# Stands in for cmake/Dependencies.cmake: the same target names, but headers alone.

# header_only(target header [definitions...])
function(header_only target header)
  if(BUNDLE)
    find_path(folder ${header} PATHS ${BUNDLE} NO_DEFAULT_PATH NO_CACHE)
  else()
    find_path(folder ${header} NO_CACHE)
  endif()
  if(NOT folder)
    message(FATAL_ERROR "${header} was not found. Run tools/gpu-check --bundle on a machine that "
                        "builds convoy, and bring build/gpu-check-bundle along.")
  endif()
  add_library(${target} INTERFACE IMPORTED GLOBAL)
  target_include_directories(${target} INTERFACE ${folder})
  target_compile_definitions(${target} INTERFACE ${ARGN})
endfunction()

header_only(nlohmann_json::nlohmann_json nlohmann/json.hpp)
header_only(spdlog::spdlog spdlog/logger.h FMT_HEADER_ONLY=1)
header_only(toml_headers toml++/toml.h)
header_only(xxHash xxhash.h XXH_INLINE_ALL)

# Distributions take out spdlog's own copy of fmt.
get_target_property(spdlog_folder spdlog::spdlog INTERFACE_INCLUDE_DIRECTORIES)
if(NOT EXISTS ${spdlog_folder}/spdlog/fmt/bundled)
  header_only(fmt fmt/format.h SPDLOG_FMT_EXTERNAL=1)
  target_link_libraries(spdlog::spdlog INTERFACE fmt)
endif()
