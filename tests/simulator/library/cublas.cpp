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

/// A matrix as it is stored.
struct Stored {
  std::string name;
  const void* data;
  Format format;
  cublasOperation_t operation;
  int64_t rows, columns, leading;

  size_t extent() const { return rows == 0 || columns == 0 ? 0 : (columns - 1) * leading + rows; }
  Range range() const { return extent() == 0 ? Range() : Range{data, extent() * bytes_of(format)}; }
  bool is_dense() const { return leading == rows || columns == 1; }
};

Stored stored(const char* name, const void* data, Format format, cublasOperation_t operation,
              int64_t rows, int64_t columns, int64_t leading) {
  if (operation != CUBLAS_OP_N && operation != CUBLAS_OP_T && operation != CUBLAS_OP_C) {
    fail("cublasSgemm was given an unknown operation for ", name);
  }
  if (operation != CUBLAS_OP_N) std::swap(rows, columns);
  Stored matrix{
      std::string("cublasSgemm's matrix ") + name, data, format, operation, rows, columns, leading};
  if (rows < 0 || columns < 0) fail(matrix.name, " has a negative size");
  if (leading < std::max<int64_t>(rows, 1)) {
    fail(matrix.name, " has ", rows, " rows but the leading dimension ", leading);
  }
  require_device(matrix.range(), bytes_of(format), matrix.name);
  return matrix;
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

void enqueue_gemm(const Blas& blas, const Stored& a, const Stored& b, const Stored& c, int64_t k,
                  float alpha, float beta) {
  const Range workspace{blas.workspace, blas.workspace_bytes};
  require_device(workspace, 256, "cuBLAS's workspace");
  check_overlaps(a, b, c, workspace);
  count_gemm(blas);
  note_library_call("cuBLAS for " + std::to_string(c.rows) + 'x' + std::to_string(c.columns) + 'x' +
                    std::to_string(k));
  const Work work = [=] {
    spoil_workspace(blas.workspace, blas.workspace_bytes);
    Floats left(backing_of(a.data), a.extent(), a.format);
    Floats right(backing_of(b.data), b.extent(), b.format);
    Floats result(backing_of(c.data), c.extent(), c.format);
    multiply({c.columns,
              c.rows,
              k,
              operand(b, right),
              operand(a, left),
              {result.data(), c.leading, 1},
              alpha,
              beta});
    result.write_back();
    return true;
  };
  enqueue(stream_for(blas.stream, "cublasSgemm"), work, WorkKind::gemm_or_convolution);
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

CONVOY_EXPORT cublasStatus_t cublasSgemm_v2_64(cublasHandle_t handle, cublasOperation_t transa,
                                               cublasOperation_t transb, int64_t m, int64_t n,
                                               int64_t k, const float* alpha, const float* A,
                                               int64_t lda, const float* B, int64_t ldb,
                                               const float* beta, float* C, int64_t ldc) {
  const Lock lock;
  if (use_context() != cudaSuccess) return CUBLAS_STATUS_EXECUTION_FAILED;
  const Blas blas = *the<BlasHandles>().at(handle, "cublasSgemm");
  const Stored a = stored("A", A, Format::fp32, transa, m, k, lda);
  const Stored b = stored("B", B, Format::fp32, transb, k, n, ldb);
  enqueue_gemm(blas, a, b, stored("C", C, Format::fp32, CUBLAS_OP_N, m, n, ldc), k, *alpha, *beta);
  return CUBLAS_STATUS_SUCCESS;
}

/// Only with 16-bit factors and sums in fp32.
CONVOY_EXPORT cublasStatus_t cublasGemmEx_64(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int64_t m, int64_t n,
    int64_t k, const void* alpha, const void* A, cudaDataType Atype, int64_t lda, const void* B,
    cudaDataType Btype, int64_t ldb, const void* beta, void* C, cudaDataType Ctype, int64_t ldc,
    cublasComputeType_t computeType, cublasGemmAlgo_t /*algo*/) {
  const Lock lock;
  if (use_context() != cudaSuccess) return CUBLAS_STATUS_EXECUTION_FAILED;
  const Blas blas = *the<BlasHandles>().at(handle, "cublasGemmEx");
  const bool is_known = Atype == CUDA_R_16F || (Atype == CUDA_R_16BF && settings().sm >= 80);
  if (!is_known || Btype != Atype || (Ctype != Atype && Ctype != CUDA_R_32F) ||
      computeType != CUBLAS_COMPUTE_32F) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  if ((blas.math & CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION) == 0) {
    fail("cublasGemmEx was allowed to add partial sums in 16 bits");
  }
  const Format format = Atype == CUDA_R_16F ? Format::fp16 : Format::bf16;
  const Stored a = stored("A", A, format, transa, m, k, lda);
  const Stored b = stored("B", B, format, transb, k, n, ldb);
  const Stored c = stored("C", C, Ctype == Atype ? format : Format::fp32, CUBLAS_OP_N, m, n, ldc);
  enqueue_gemm(blas, a, b, c, k, *static_cast<const float*>(alpha),
               *static_cast<const float*>(beta));
  return CUBLAS_STATUS_SUCCESS;
}
