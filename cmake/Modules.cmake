# Compiler settings, and the one way to declare a module.

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
endif()
if(CCACHE_PROGRAM AND NOT CMAKE_CUDA_COMPILER_LAUNCHER)
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
endif()

# The plug-ins link some of the modules too.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

get_filename_component(CONVOY_INCLUDE_DIR ../include ABSOLUTE BASE_DIR ${CMAKE_CURRENT_LIST_DIR})
add_library(convoy_settings INTERFACE)
target_include_directories(convoy_settings INTERFACE ${CONVOY_INCLUDE_DIR})
# Contraction would round differently wherever the compiler happened to fuse a multiply and an add.
target_compile_options(convoy_settings INTERFACE
  -ffp-contract=off -fno-semantic-interposition -Wall -Wextra -Wshadow -Wno-missing-field-initializers
  $<$<BOOL:${CONVOY_WERROR}>:-Werror>)
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # It takes each included source for a header, whose private types would differ between its users.
  target_compile_options(convoy_settings INTERFACE -Wno-subobject-linkage)
endif()

set(CONVOY_HOT_LOOP_LEVEL -O3)
if(CONVOY_SANITIZE)
  set(CONVOY_HOT_LOOP_LEVEL -O1)
  # Any finding ends the program. The library's assertions catch what stays inside an allocation.
  target_compile_options(convoy_settings INTERFACE
    -fsanitize=${CONVOY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g1)
  # UBSan would take minutes over the unrolled loops for wide vectors. It sees the baseline's kernels.
  target_compile_options(convoy_settings INTERFACE
    $<$<BOOL:$<TARGET_PROPERTY:CONVOY_WIDE_VECTORS>>:-fno-sanitize=undefined>)
  target_compile_definitions(convoy_settings INTERFACE _GLIBCXX_ASSERTIONS)
  target_link_options(convoy_settings INTERFACE -fsanitize=${CONVOY_SANITIZE})
endif()

# convoy_module(name [FOLDERS subfolders...] [SOURCES files...] [USES modules...] [PRIVATE libraries...])
# Makes the static library convoy_<name>. Unless SOURCES are given, it has every .cpp file in the
# current folder and in the named subfolders.
function(convoy_module name)
  cmake_parse_arguments(ARG "" "" "FOLDERS;SOURCES;USES;PRIVATE" ${ARGN})
  if(NOT ARG_SOURCES)
    list(TRANSFORM ARG_FOLDERS APPEND /*.cpp)
    file(GLOB ARG_SOURCES CONFIGURE_DEPENDS *.cpp ${ARG_FOLDERS})
  endif()
  list(TRANSFORM ARG_USES PREPEND convoy_)
  add_library(convoy_${name} STATIC ${ARG_SOURCES})
  target_include_directories(convoy_${name} PRIVATE .)
  target_link_libraries(convoy_${name} PUBLIC convoy_settings ${ARG_USES} PRIVATE ${ARG_PRIVATE})
endfunction()

# convoy_plugin(name SOURCES files... [USES modules...] [PRIVATE libraries...])
# Makes lib/convoy/libconvoy_<name>.so, which the program loads when it needs it.
function(convoy_plugin name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES;PRIVATE" ${ARGN})
  list(TRANSFORM ARG_USES PREPEND convoy_)
  add_library(convoy_${name} MODULE ${ARG_SOURCES})
  target_link_libraries(convoy_${name} PRIVATE convoy_settings ${ARG_USES} ${ARG_PRIVATE})
  target_link_options(convoy_${name} PRIVATE LINKER:--as-needed)
  if(NOT CONVOY_SANITIZE)  # Clang leaves a sanitizer's functions to the program.
    target_link_options(convoy_${name} PRIVATE LINKER:--no-undefined)
  endif()
  set_target_properties(convoy_${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/convoy LINKER_LANGUAGE CXX)
endfunction()

# Sets `result` to the names, without their extension, of the files that match, in alphabetical
# order. Tables are generated from them, because a static library drops objects that only register
# themselves.
function(convoy_names_of pattern result)
  file(GLOB names CONFIGURE_DEPENDS ${pattern})
  list(TRANSFORM names REPLACE "^.*/([^/]*)\\.[a-z]+$" "\\1")
  set(${result} ${names} PARENT_SCOPE)
endfunction()
