convoy_module(base
  SOURCES clock.cpp files.cpp hash.cpp json.cpp log.cpp mapped_file.cpp patience.cpp
          pending_files.cpp plugin.cpp progress.cpp replacing.cpp shape.cpp subprocess.cpp
          text.cpp ticker.cpp tree.cpp units.cpp
  PRIVATE spdlog::spdlog nlohmann_json::nlohmann_json xxHash Threads::Threads ${CMAKE_DL_LIBS})
