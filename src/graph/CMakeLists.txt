convoy_module(graph SOURCES backward.cpp graph.cpp lowering.cpp program.cpp USES device)
