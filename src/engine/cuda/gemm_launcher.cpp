// Matrix products as calls of cuBLAS.

#include "launcher.h"

namespace convoy::cuda {
namespace {

cudaDataType type_in_cublas(DType type) {
  if (type == DType::f32) return CUDA_R_32F;
  return type == DType::bf16 ? CUDA_R_16BF : CUDA_R_16F;
}

constexpr float unit_factor = 1;

cublasOperation_t operation_of(bool transpose) {
  return transpose ? CUBLAS_OP_T : CUBLAS_OP_N;
}

// To column-major cuBLAS our matrices look transposed, so it computes c' = b' a'.

cublasStatus_t multiply_one(cublasHandle_t blas, const GemmCommand& c) {
  const float beta = c.adds ? 1 : 0;
  if (c.factor_type == DType::f32) {
    return cublasSgemm_64(blas, operation_of(c.transpose_b), operation_of(c.transpose_a), c.n, c.m,
                          c.k, &unit_factor, static_cast<const float*>(c.b), c.b_row(),
                          static_cast<const float*>(c.a), c.a_row(), &beta,
                          static_cast<float*>(c.c), c.c_row());
  }
  const cudaDataType factors = type_in_cublas(c.factor_type);
  return cublasGemmEx_64(blas, operation_of(c.transpose_b), operation_of(c.transpose_a), c.n, c.m,
                         c.k, &unit_factor, c.b, factors, c.b_row(), c.a, factors, c.a_row(), &beta,
                         c.c, type_in_cublas(c.result_type), c.c_row(), CUBLAS_COMPUTE_32F,
                         CUBLAS_GEMM_DEFAULT);
}

cublasStatus_t multiply_batch(cublasHandle_t blas, const GemmCommand& c) {
  const float beta = c.adds ? 1 : 0;
  if (c.factor_type == DType::f32) {
    return cublasSgemmStridedBatched_64(
        blas, operation_of(c.transpose_b), operation_of(c.transpose_a), c.n, c.m, c.k, &unit_factor,
        static_cast<const float*>(c.b), c.b_row(), c.b_strides.batch,
        static_cast<const float*>(c.a), c.a_row(), c.a_strides.batch, &beta,
        static_cast<float*>(c.c), c.c_row(), c.c_strides.batch, c.batch);
  }
  const cudaDataType factors = type_in_cublas(c.factor_type);
  return cublasGemmStridedBatchedEx_64(
      blas, operation_of(c.transpose_b), operation_of(c.transpose_a), c.n, c.m, c.k, &unit_factor,
      c.b, factors, c.b_row(), c.b_strides.batch, c.a, factors, c.a_row(), c.a_strides.batch, &beta,
      c.c, type_in_cublas(c.result_type), c.c_row(), c.c_strides.batch, c.batch, CUBLAS_COMPUTE_32F,
      CUBLAS_GEMM_DEFAULT);
}

}  // namespace

GemmLauncher::GemmLauncher(bool tf32) {
  cublasHandle_t blas = nullptr;
  check(cublasCreate(&blas), "starting");
  blas_.reset(blas);
  // Without the flag, partial sums of a 16-bit result may be added in its own type.
  const auto mode =
      static_cast<cublasMath_t>((tf32 ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH) |
                                CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  check(cublasSetMathMode(blas, mode), "starting");
}

Launch GemmLauncher::prepare(const GemmCommand& command) const {
  const std::string doing =
      fmt::format("multiplying {} matrices of {}x{} and {}x{}", name_of(command.factor_type),
                  command.m, command.k, command.k, command.n);
  return [this, c = command, doing](cudaStream_t stream) {
    check(cublasSetStream(blas_.get(), stream), doing.c_str());
    // With a workspace of its own, cuBLAS would choose algorithms by what it could allocate.
    check(cublasSetWorkspace(blas_.get(), c.workspace, c.workspace_bytes), doing.c_str());
    check((c.batch == 1 ? multiply_one : multiply_batch)(blas_.get(), c), doing.c_str());
  };
}

}  // namespace convoy::cuda
