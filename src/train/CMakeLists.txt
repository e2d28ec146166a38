convoy_module(train USES eval os weights PRIVATE convoy_kernels)
