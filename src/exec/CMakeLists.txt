convoy_module(exec USES plan data PRIVATE convoy_kernels)
