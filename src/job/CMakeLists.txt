convoy_module(job
  SOURCES augment.cpp blocks.cpp data.cpp job.cpp network.cpp optimizer.cpp overrides.cpp
          resolved.cpp section.cpp sweep.cpp task.cpp toml.cpp
  USES base
  PRIVATE tomlplusplus::tomlplusplus)
