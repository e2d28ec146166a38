# Headers only: each engine compiles the functors for its own processor.
add_library(convoy_kernels INTERFACE)
target_include_directories(convoy_kernels INTERFACE ${CONVOY_INCLUDE_DIR} ${CMAKE_CURRENT_BINARY_DIR})

# A header lists its kernels in a line that starts `using <Name>Kernels =`. The generated header
# convoy/kernels/all.h joins all such lists, unless they are templates, for the engines to compile.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${CONVOY_INCLUDE_DIR}/convoy/kernels/*.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${headers})
set(includes "")
set(lists "")
foreach(header ${headers})
  file(READ ${header} text)
  if(text MATCHES "[^>]\nusing ([A-Za-z0-9]+Kernels) =")
    string(APPEND lists " + ${CMAKE_MATCH_1}()")
    file(RELATIVE_PATH path ${CONVOY_INCLUDE_DIR} ${header})
    string(APPEND includes "#include \"${path}\"\n")
  endif()
endforeach()
file(CONFIGURE OUTPUT convoy/kernels/all.h CONTENT "#pragma once
${includes}namespace convoy::kernels {
using AllKernels = decltype(KernelList<>()${lists});
}
")
