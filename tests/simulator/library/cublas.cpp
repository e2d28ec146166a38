// cuBLAS's handle and GEMMs. Matrices are column-major.
#include <cublas_v2.h>

#include <algorithm>

#include "device.h"
#include "matrix.h"
#include "memory.h"
#include "numbers.h"
#include "report.h"
#include "settings.h"
#include "streams.h"

using namespace convoy::simulator;

namespace {

struct Blas {
  cudaStream_t stream = nullptr;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
  bool has_workspace = false;
  void* workspace = nullptr;
  size_t workspace_bytes = 0;
};

using BlasHandles = Handles<cublasHandle_t, Blas>;

/// An operand as a call gives it.
struct Given {
  const void* data;
  Format format;
  cublasOperation_t operation;
  int64_t leading;
  int64_t stride = 0;  ///< From one matrix of a batch to the next.
};

/// A batch of matrices as it is stored.
struct Stored : Given {
  std::string name;
  int64_t rows, columns, batch;

  /// Of one matrix.
  size_t extent() const { return rows == 0 || columns == 0 ? 0 : (columns - 1) * leading + rows; }
  Range range() const {
    if (extent() == 0) return {};
    return {data, ((batch - 1) * stride + extent()) * bytes_of(format)};
  }
  bool is_dense() const {
    return (leading == rows || columns == 1) && (batch == 1 || stride <= rows * columns);
  }
  Floats numbers(int64_t index) const {
    return {backing_of(data) + index * stride * bytes_of(format), extent(), format};
  }
};

Stored stored(const char* name, const Given& given, int64_t rows, int64_t columns, int64_t batch) {
  const cublasOperation_t operation = given.operation;
  if (operation != CUBLAS_OP_N && operation != CUBLAS_OP_T && operation != CUBLAS_OP_C) {
    fail("cublasSgemm was given an unknown operation for ", name);
  }
  if (operation != CUBLAS_OP_N) std::swap(rows, columns);
  Stored matrix{given, std::string("cublasSgemm's matrix ") + name, rows, columns, batch};
  if (rows < 0 || columns < 0) fail(matrix.name, " has a negative size");
  if (batch < 1 || given.stride < 0) fail(matrix.name, " has an empty batch or a negative stride");
  if (given.leading < std::max<int64_t>(rows, 1)) {
    fail(matrix.name, " has ", rows, " rows but the leading dimension ", given.leading);
  }
  require_device(matrix.range(), bytes_of(given.format), matrix.name);
  return matrix;
}

/// The results of a batch may interleave, but no two may share an element.
void check_results_apart(const Stored& c) {
  for (int64_t i = 1; i < c.batch && static_cast<size_t>(i * c.stride) < c.extent(); ++i) {
    const int64_t column = i * c.stride / c.leading;
    const int64_t row = i * c.stride % c.leading;
    if (row < c.rows || (row + c.rows > c.leading && column + 1 < c.columns)) {
      fail(c.name, " overlaps itself at the batch stride ", c.stride);
    }
  }
}

/// Matrices with gaps may interleave, so only dense ones are compared.
void check_overlaps(const Stored& a, const Stored& b, const Stored& c, Range workspace) {
  for (const Stored* matrix : {&a, &b, &c}) {
    if (overlap(matrix->range(), workspace)) fail(matrix->name, " overlaps the workspace");
    if (matrix != &c && matrix->is_dense() && c.is_dense() && overlap(matrix->range(), c.range())) {
      fail(matrix->name, " overlaps C");
    }
  }
}

/// Transposed, since the product B'A' = C' has adjacent results in its rows.
Strided<const float> operand(const Stored& matrix, Floats& numbers) {
  const Strided<const float> column_major{numbers.data(), 1, matrix.leading};
  return matrix.operation == CUBLAS_OP_N ? column_major.transposed() : column_major;
}

void count_gemm(const Blas& blas) {
  Report& report = the<Report>();
  const int mode = blas.math & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
  ++report.gemms;
  if (mode != CUBLAS_DEFAULT_MATH && mode != CUBLAS_PEDANTIC_MATH) ++report.tf32_gemms;
  if (!blas.has_workspace) ++report.gemms_without_workspace;
}

/// C = alpha A B + beta C, for each product of a batch.
struct Call {
  int64_t m, n, k;
  Given a, b, c;
  float alpha, beta;
  int64_t batch = 1;
};

cublasStatus_t enqueue_gemm(cublasHandle_t handle, const Call& call) {
  const Lock lock;
  if (use_context() != cudaSuccess) return CUBLAS_STATUS_EXECUTION_FAILED;
  const Blas blas = *the<BlasHandles>().at(handle, "cublasSgemm");
  if (call.a.format != Format::fp32 &&
      (blas.math & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == 0) {
    fail("cublasGemmEx was allowed to add partial sums in 16 bits");
  }
  const Stored a = stored("A", call.a, call.m, call.k, call.batch);
  const Stored b = stored("B", call.b, call.k, call.n, call.batch);
  const Stored c = stored("C", call.c, call.m, call.n, call.batch);
  const Range workspace{blas.workspace, blas.workspace_bytes};
  require_device(workspace, 256, "cuBLAS's workspace");
  check_results_apart(c);
  check_overlaps(a, b, c, workspace);
  count_gemm(blas);
  note_library_call("cuBLAS for " + (call.batch > 1 ? std::to_string(call.batch) + " of " : "") +
                    std::to_string(call.m) + 'x' + std::to_string(call.n) + 'x' +
                    std::to_string(call.k));
  const Work work = [=] {
    spoil_workspace(blas.workspace, blas.workspace_bytes);
    for (int64_t i = 0; i < call.batch; ++i) {
      Floats left = a.numbers(i);
      Floats right = b.numbers(i);
      Floats result = c.numbers(i);
      const Strided<float> sums{result.data(), c.leading, 1};
      multiply({call.n, call.m, call.k, operand(b, right), operand(a, left), sums, call.alpha,
                call.beta});
      result.write_back();
    }
    return true;
  };
  enqueue(stream_for(blas.stream, "cublasSgemm"), work, WorkKind::gemm_or_convolution);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

CONVOY_EXPORT cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  const Lock lock;
  if (use_context() != cudaSuccess) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = the<BlasHandles>().add();
  return CUBLAS_STATUS_SUCCESS;
}

CONVOY_EXPORT cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  const Lock lock;
  the<BlasHandles>().remove(handle, "cublasDestroy");
  wait_for_device("cublasDestroy");
  return CUBLAS_STATUS_SUCCESS;
}

/// Like the real call, it forgets the workspace.
CONVOY_EXPORT cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t streamId) {
  const Lock lock;
  Blas& blas = *the<BlasHandles>().at(handle, "cublasSetStream");
  blas = {streamId, blas.math};
  return CUBLAS_STATUS_SUCCESS;
}

CONVOY_EXPORT cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace,
                                                   size_t workspaceSizeInBytes) {
  const Lock lock;
  Blas& blas = *the<BlasHandles>().at(handle, "cublasSetWorkspace");
  blas = {blas.stream, blas.math, true, workspace, workspaceSizeInBytes};
  return CUBLAS_STATUS_SUCCESS;
}

CONVOY_EXPORT cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  const Lock lock;
  the<BlasHandles>().at(handle, "cublasSetMathMode")->math = mode;
  return CUBLAS_STATUS_SUCCESS;
}

CONVOY_EXPORT cublasStatus_t cublasSgemmStridedBatched_64(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int64_t m, int64_t n,
    int64_t k, const float* alpha, const float* A, int64_t lda, long long strideA, const float* B,
    int64_t ldb, long long strideB, const float* beta, float* C, int64_t ldc, long long strideC,
    int64_t batchCount) {
  const Given a{A, Format::fp32, transa, lda, strideA};
  const Given b{B, Format::fp32, transb, ldb, strideB};
  const Given c{C, Format::fp32, CUBLAS_OP_N, ldc, strideC};
  return enqueue_gemm(handle, {m, n, k, a, b, c, *alpha, *beta, batchCount});
}

CONVOY_EXPORT cublasStatus_t cublasSgemm_v2_64(cublasHandle_t handle, cublasOperation_t transa,
                                               cublasOperation_t transb, int64_t m, int64_t n,
                                               int64_t k, const float* alpha, const float* A,
                                               int64_t lda, const float* B, int64_t ldb,
                                               const float* beta, float* C, int64_t ldc) {
  return cublasSgemmStridedBatched_64(handle, transa, transb, m, n, k, alpha, A, lda, 0, B, ldb, 0,
                                      beta, C, ldc, 0, 1);
}

/// Only with 16-bit factors and sums in fp32.
CONVOY_EXPORT cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int64_t m, int64_t n,
    int64_t k, const void* alpha, const void* A, cudaDataType Atype, int64_t lda, long long strideA,
    const void* B, cudaDataType Btype, int64_t ldb, long long strideB, const void* beta, void* C,
    cudaDataType Ctype, int64_t ldc, long long strideC, int64_t batchCount,
    cublasComputeType_t computeType, cublasGemmAlgo_t /*algo*/) {
  const bool is_known = Atype == CUDA_R_16F || (Atype == CUDA_R_16BF && settings().sm >= 80);
  if (!is_known || Btype != Atype || (Ctype != Atype && Ctype != CUDA_R_32F) ||
      computeType != CUBLAS_COMPUTE_32F) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  const Format format = Atype == CUDA_R_16F ? Format::fp16 : Format::bf16;
  const Given a{A, format, transa, lda, strideA};
  const Given b{B, format, transb, ldb, strideB};
  const Given c{C, Ctype == Atype ? format : Format::fp32, CUBLAS_OP_N, ldc, strideC};
  return enqueue_gemm(handle, {m, n, k, a, b, c, *static_cast<const float*>(alpha),
                               *static_cast<const float*>(beta), batchCount});
}

CONVOY_EXPORT cublasStatus_t cublasGemmEx_64(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int64_t m, int64_t n,
    int64_t k, const void* alpha, const void* A, cudaDataType Atype, int64_t lda, const void* B,
    cudaDataType Btype, int64_t ldb, const void* beta, void* C, cudaDataType Ctype, int64_t ldc,
    cublasComputeType_t computeType, cublasGemmAlgo_t algo) {
  return cublasGemmStridedBatchedEx_64(handle, transa, transb, m, n, k, alpha, A, Atype, lda, 0, B,
                                       Btype, ldb, 0, beta, C, Ctype, ldc, 0, 1, computeType, algo);
}
