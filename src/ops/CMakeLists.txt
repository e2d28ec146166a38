convoy_module(ops USES graph kernels)
