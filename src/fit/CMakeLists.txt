convoy_module(fit USES train PRIVATE convoy_kernels)
