convoy_module(weights USES exec run_dir pt2 PRIVATE convoy_kernels)
