# Sets CONVOY_LIBRARY_FOLDERS: where the installed program looks for libraries, beside the folders
# of those it links. With them it starts without the modules or the environment it was built in.
#
# CMake leaves out of an RPATH whatever the compiler searches by itself. That includes a compiler
# module's own libstdc++, and all that modules put on LIBRARY_PATH.

function(convoy_find_library_folders result)
  string(REPLACE ":" ";" candidates "$ENV{LD_LIBRARY_PATH}")
  set(folders "")
  foreach(folder IN LISTS candidates CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
    if(NOT IS_ABSOLUTE "${folder}" OR folder IN_LIST CMAKE_PLATFORM_IMPLICIT_LINK_DIRECTORIES)
      continue()
    endif()
    file(GLOB libraries "${folder}/lib*.so.*")
    # The C library and NVIDIA's driver must be the node's own, never a sysroot's or a stub.
    file(GLOB of_the_node "${folder}/libc.so*" "${folder}/libcuda.so*")
    if(libraries AND NOT of_the_node)
      list(APPEND folders "${folder}")
    endif()
  endforeach()
  list(REMOVE_DUPLICATES folders)
  set(${result} "${folders}" PARENT_SCOPE)
endfunction()

convoy_find_library_folders(found_folders)
set(CONVOY_LIBRARY_FOLDERS "${found_folders}" CACHE STRING
  "Folders in which the installed program looks for libraries")
