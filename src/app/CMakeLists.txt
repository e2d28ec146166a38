add_executable(convoy main.cpp)
target_link_libraries(convoy PRIVATE convoy_cli)
# Exported symbols give a crash's backtrace its names.
set_target_properties(convoy PROPERTIES ENABLE_EXPORTS ON)
