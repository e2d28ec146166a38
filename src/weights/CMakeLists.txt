convoy_module(weights USES exec run_dir PRIVATE convoy_kernels)
