convoy_module(eval_quality USES base)
target_compile_options(convoy_eval_quality PRIVATE -O3)
