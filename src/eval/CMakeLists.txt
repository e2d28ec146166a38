convoy_module(eval USES exec eval_quality PRIVATE convoy_kernels)
