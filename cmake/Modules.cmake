# Compiler settings, and the one way to declare a module.

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
endif()

add_library(convoy_settings INTERFACE)
target_include_directories(convoy_settings INTERFACE ${PROJECT_SOURCE_DIR}/include)
# Contraction would round differently wherever the compiler happened to fuse a multiply and an add.
target_compile_options(convoy_settings INTERFACE
  -ffp-contract=off -Wall -Wextra -Wshadow -Wno-missing-field-initializers
  $<$<BOOL:${CONVOY_WERROR}>:-Werror>)

# convoy_module(name SOURCES files... [USES modules...] [PRIVATE libraries...])
# Makes the static library convoy_<name>.
function(convoy_module name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES;PRIVATE" ${ARGN})
  list(TRANSFORM ARG_USES PREPEND convoy_)
  add_library(convoy_${name} STATIC ${ARG_SOURCES})
  target_link_libraries(convoy_${name} PUBLIC convoy_settings ${ARG_USES} PRIVATE ${ARG_PRIVATE})
endfunction()
