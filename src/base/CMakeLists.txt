convoy_module(base
  PRIVATE spdlog::spdlog nlohmann_json::nlohmann_json xxHash Threads::Threads
          ${CMAKE_DL_LIBS})
target_link_libraries(convoy_base PUBLIC fmt::fmt)
