convoy_module(fit USES cluster train PRIVATE convoy_kernels)
