convoy_module(graph USES device)
