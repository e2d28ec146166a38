# Each file in tasks/ is a task of that name.
convoy_names_of(tasks/*.cpp tasks)
foreach(name ${tasks})
  string(APPEND task_declarations "namespace convoy::tasks::${name} { TaskType type(); }\n")
  string(APPEND task_rows " ROW(${name})")
endforeach()
file(CONFIGURE OUTPUT task_list.h CONTENT "#pragma once
${task_declarations}#define CONVOY_FOR_EACH_TASK(ROW)${task_rows}\n")

add_subdirectory(optimizers)
convoy_module(model FOLDERS import import/rows layers pretrained tasks tasks/common
  USES job ops optimizers pt2)
target_include_directories(convoy_model PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
