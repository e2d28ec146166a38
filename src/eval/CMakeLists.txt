convoy_module(eval USES exec eval_quality io_image PRIVATE convoy_kernels)
