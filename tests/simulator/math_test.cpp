// The simulated GEMM and convolutions against worked examples and against their definitions.
// Inputs are small whole numbers, so every sum is exact in any order.
#include <cublas_v2.h>

#include <cmath>
#include <random>

#include "support.h"
#include "support/catch.h"

namespace convoy::simulator_test {
namespace {

Floats whole_numbers(int64_t count) {
  static std::minstd_rand random;
  Floats values(count);
  for (float& value : values) value = static_cast<float>(random() % 9) - 4;
  return values;
}

struct Gemm {
  cublasOperation_t a_operation, b_operation;
  int64_t m, n, k, lda, ldb, ldc;
  float alpha, beta;
};

Floats run(const Gemm& gemm, const Floats& a, const Floats& b, const Floats& c) {
  cudaStream_t stream = new_stream();
  cublasHandle_t handle = nullptr;
  ok(cublasCreate(&handle));
  ok(cublasSetStream(handle, stream));
  float* result = upload(c, stream);
  ok(cublasSgemm_64(handle, gemm.a_operation, gemm.b_operation, gemm.m, gemm.n, gemm.k, &gemm.alpha,
                    upload(a, stream), gemm.lda, upload(b, stream), gemm.ldb, &gemm.beta, result,
                    gemm.ldc));
  ok(cublasDestroy(handle));
  return download(result, c.size(), stream);
}

size_t result_of(Pass pass) {
  if (pass == Pass::forward) return 2;
  return pass == Pass::backward_data ? 0 : 1;
}

using Operands = std::array<Floats, 3>;

Floats run(const Problem& problem, Pass pass, const Operands& values) {
  cudaStream_t stream = new_stream();
  ConvolutionPlan plan(problem, pass);
  const std::array operands{upload(values[0], stream), upload(values[1], stream),
                            upload(values[2], stream)};
  plan.execute(operands, device_floats(plan.workspace_bytes() / 4 + 1), stream);
  return download(operands[result_of(pass)], values[result_of(pass)].size(), stream);
}

Sizes coordinates(const Sizes& sizes, int64_t index) {
  Sizes result(sizes.size());
  for (size_t axis = sizes.size(); axis-- > 0; index /= sizes[axis]) {
    result[axis] = index % sizes[axis];
  }
  return result;
}

/// -1 outside the tensor.
int64_t offset(const Tensor& tensor, const Sizes& at) {
  const Sizes strides = tensor.strides();
  int64_t sum = 0;
  for (size_t axis = 0; axis < at.size(); ++axis) {
    if (at[axis] < 0 || at[axis] >= tensor.sizes[axis]) return -1;
    sum += at[axis] * strides[axis];
  }
  return sum;
}

/// The offsets in x, w and y of every term of the forward pass's sums.
std::vector<std::array<int64_t, 3>> terms_of(const Problem& problem) {
  const auto& [x, w, y] = problem.tensors;
  const int64_t filters_per_group = w.sizes[0] / (x.sizes[1] / w.sizes[1]);
  std::vector<std::array<int64_t, 3>> terms;
  for (int64_t i = 0; i < y.elements(); ++i) {
    const Sizes out = coordinates(y.sizes, i);
    for (int64_t j = 0; j < w.elements() / w.sizes[0]; ++j) {
      Sizes tap = coordinates(w.sizes, j);
      tap[0] = out[1];
      Sizes in{out[0], out[1] / filters_per_group * w.sizes[1] + tap[1]};
      for (size_t axis = 0; axis < problem.strides.size(); ++axis) {
        in.push_back(out[2 + axis] * problem.strides[axis] - problem.padding[axis] +
                     tap[2 + axis] * problem.dilation[axis]);
      }
      if (offset(x, in) >= 0) terms.push_back({offset(x, in), offset(w, tap), offset(y, out)});
    }
  }
  return terms;
}

void check_against_definition(const Problem& problem) {
  const auto terms = terms_of(problem);
  Operands values;
  for (size_t i = 0; i < 3; ++i) values[i] = whole_numbers(problem.tensors[i].elements());
  for (const Pass pass : {Pass::forward, Pass::backward_data, Pass::backward_filter}) {
    const size_t result = result_of(pass);
    const size_t one = (result + 1) % 3;
    const size_t other = (result + 2) % 3;
    Floats expected = values[result];
    for (float& value : expected) value *= problem.beta;
    for (const auto& at : terms) {
      expected[at[result]] += problem.alpha * values[one][at[one]] * values[other][at[other]];
    }
    CAPTURE(pass);
    CHECK(run(problem, pass, values) == expected);
  }
}

TEST_CASE("GEMM is column-major and does not read C when beta is zero") {
  // [1 2 3; 4 5 6] [7 8; 9 10; 11 12] = [58 64; 139 154]
  CHECK(run({CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 3, 2, 3, 2, 1, 0}, {1, 4, 2, 5, 3, 6},
            {7, 9, 11, 8, 10, 12}, Floats(4, NAN)) == Floats{58, 139, 64, 154});
}

TEST_CASE("GEMM follows its definition with transposes, gaps and factors") {
  const bool transpose_a = GENERATE(false, true);
  const bool transpose_b = GENERATE(false, true);
  const int64_t m = 37;
  const int64_t n = 10;
  const int64_t k = 300;
  const Gemm gemm{transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N,
                  transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N,
                  m,
                  n,
                  k,
                  (transpose_a ? k : m) + 1,
                  (transpose_b ? n : k) + 2,
                  m + 3,
                  2,
                  -3};
  const Floats a = whole_numbers(gemm.lda * (transpose_a ? m : k));
  const Floats b = whole_numbers(gemm.ldb * (transpose_b ? k : n));
  const Floats c = whole_numbers(gemm.ldc * n);
  Floats expected = c;
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      float sum = 0;
      for (int64_t p = 0; p < k; ++p) {
        sum += a[transpose_a ? p + i * gemm.lda : i + p * gemm.lda] *
               b[transpose_b ? j + p * gemm.ldb : p + j * gemm.ldb];
      }
      expected[i + j * gemm.ldc] = gemm.alpha * sum + gemm.beta * c[i + j * gemm.ldc];
    }
  }
  CHECK(run(gemm, a, b, c) == expected);
}

TEST_CASE("The convolution passes give worked answers, without reading their results") {
  Problem problem{{{{{1, 1, 3, 3}}, {{1, 1, 2, 2}}, {{1, 1, 2, 2}}}}, {1, 1}, {0, 0}, {1, 1}};
  const Floats x{1, 2, 3, 4, 5, 6, 7, 8, 9};
  const Floats w{1, 2, 3, 4};
  const Floats dy{1, 0, 0, 10};
  CHECK(run(problem, Pass::forward, {x, w, Floats(4, NAN)}) == Floats{37, 47, 67, 77});
  CHECK(run(problem, Pass::backward_data, {Floats(9, NAN), w, dy}) ==
        Floats{1, 2, 0, 3, 14, 20, 0, 30, 40});
  CHECK(run(problem, Pass::backward_filter, {x, Floats(4, NAN), dy}) == Floats{51, 62, 84, 95});
  problem.mode = CUDNN_CONVOLUTION;
  CHECK(run(problem, Pass::forward, {x, w, Floats(4, NAN)}) == Floats{23, 33, 53, 63});
}

TEST_CASE("The convolution passes follow their definition") {
  const bool last = GENERATE(false, true);
  SECTION("2-D, with more positions than are done at a time") {
    check_against_definition(
        {{{{{2, 3, 17, 18}, last}, {{5, 3, 3, 2}, last}, {{2, 5, 17, 17}, last}}},
         {1, 1},
         {1, 0},
         {1, 1}});
  }
  SECTION("2-D, with groups, strides, dilation and factors") {
    check_against_definition({{{{{2, 4, 9, 8}, last}, {{6, 2, 3, 2}, last}, {{2, 6, 5, 10}, last}}},
                              {2, 1},
                              {1, 2},
                              {1, 2},
                              CUDNN_CROSS_CORRELATION,
                              2,
                              1});
  }
  SECTION("3-D") {
    check_against_definition(
        {{{{{2, 2, 6, 4, 5}, last}, {{3, 2, 3, 2, 3}, last}, {{2, 3, 3, 3, 2}, last}}},
         {2, 1, 3},
         {1, 0, 1},
         {1, 1, 1}});
  }
}

}  // namespace
}  // namespace convoy::simulator_test
