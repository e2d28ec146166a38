convoy_module(quality
  SOURCES distances.cpp image_quality.cpp ranking.cpp symmetric.cpp
  USES base)
target_compile_options(convoy_quality PRIVATE -O3)
