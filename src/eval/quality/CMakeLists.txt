convoy_module(eval_quality USES base PRIVATE Eigen)
target_compile_options(convoy_eval_quality PRIVATE -O3)
# Eigen's own vector code would order its sums by the instruction set.
target_compile_definitions(convoy_eval_quality PRIVATE EIGEN_DONT_VECTORIZE EIGEN_DONT_PARALLELIZE)
