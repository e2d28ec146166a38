convoy_module(plan USES graph)
