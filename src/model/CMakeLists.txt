# Each file in tasks/ and in optimizers/ is a type of that name. Their lists are written here, in
# alphabetical order, because a static library would drop objects that only register themselves.
function(convoy_names_of pattern result)
  file(GLOB names CONFIGURE_DEPENDS ${pattern})
  list(TRANSFORM names REPLACE "^.*/([^/]*)\\.[a-z]+$" "\\1")
  set(${result} ${names} PARENT_SCOPE)
endfunction()

convoy_names_of(tasks/*.cpp tasks)
foreach(name ${tasks})
  string(APPEND task_declarations "namespace convoy::tasks::${name} { TaskType type(); }\n")
  string(APPEND task_rows " ROW(${name})")
endforeach()
file(CONFIGURE OUTPUT task_list.h CONTENT "#pragma once
${task_declarations}#define CONVOY_FOR_EACH_TASK(ROW)${task_rows}\n")

convoy_names_of(optimizers/*.h optimizers)
foreach(name ${optimizers})
  string(APPEND optimizer_includes "#include \"${name}.h\"\n")
  string(APPEND optimizer_rows " ROW(${name})")
  string(APPEND optimizer_kernels " + ${name}::Kernels()")
endforeach()
file(CONFIGURE OUTPUT optimizer_list.h CONTENT "#pragma once
${optimizer_includes}#define CONVOY_FOR_EACH_OPTIMIZER(ROW)${optimizer_rows}
namespace convoy::kernels { using OptimizerKernels = decltype(KernelList<>()${optimizer_kernels}); }\n")

# The optimizers' headers hold their kernels, so the engines compile them too.
add_library(convoy_optimizers INTERFACE)
target_include_directories(convoy_optimizers INTERFACE optimizers ${CMAKE_CURRENT_BINARY_DIR})

convoy_module(model FOLDERS layers tasks tasks/common USES job ops optimizers)
