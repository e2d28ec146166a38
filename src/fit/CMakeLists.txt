convoy_module(fit USES cluster model train PRIVATE convoy_kernels)
