// Matrix products as calls of cuBLAS.

#include "launcher.h"

namespace convoy::cuda {
namespace {

cudaDataType type_in_cublas(DType type) {
  if (type == DType::f32) return CUDA_R_32F;
  return type == DType::bf16 ? CUDA_R_16BF : CUDA_R_16F;
}

/// To column-major cuBLAS our matrices look transposed, so it computes c' = b' a'.
cublasStatus_t multiply(cublasHandle_t blas, const GemmCommand& c) {
  constexpr float one = 1;
  constexpr float zero = 0;
  const auto operation = [](bool transpose) { return transpose ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const int64_t a_stride = c.transpose_a ? c.m : c.k;
  const int64_t b_stride = c.transpose_b ? c.k : c.n;
  if (c.factor_type == DType::f32) {
    return cublasSgemm_64(blas, operation(c.transpose_b), operation(c.transpose_a), c.n, c.m, c.k,
                          &one, static_cast<const float*>(c.b), b_stride,
                          static_cast<const float*>(c.a), a_stride, &zero, static_cast<float*>(c.c),
                          c.n);
  }
  const cudaDataType factors = type_in_cublas(c.factor_type);
  return cublasGemmEx_64(blas, operation(c.transpose_b), operation(c.transpose_a), c.n, c.m, c.k,
                         &one, c.b, factors, b_stride, c.a, factors, a_stride, &zero, c.c,
                         type_in_cublas(c.result_type), c.n, CUBLAS_COMPUTE_32F,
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
    check(multiply(blas_.get(), c), doing.c_str());
  };
}

}  // namespace convoy::cuda
