#include "widening.h"

#include <algorithm>

#include "convoy/kernels/half.h"
#include "stage.h"

namespace convoy::cpu {
namespace {

template <class Kernel>
void run_on_row(const CompiledKernel& compiled, const Kernel& kernel, int64_t count) {
  compiled.run(reinterpret_cast<const std::byte*>(&kernel), {0, 1, 0, count});
}

class WideningConv : public ConvPrimitive {
 public:
  WideningConv(const ConvPrimitive& wide, ConvPass pass, const ConvShape& shape, Toolkit& toolkit)
      : wide_(wide),
        pass_(pass),
        toolkit_(toolkit),
        converter_(shape.type, toolkit.kernels),
        x_count_(element_count(shape.x())),
        w_count_(element_count(shape.w())),
        y_count_(element_count(shape.y())) {
    toolkit.reserve_staging(std::max(w_count_, y_start() + y_count_), Staging::widened);
  }

  int64_t packed_bytes() const override { return wide_.packed_bytes(); }

  void repack(int thread, void* plain, float* packed) const override {
    float* w = toolkit_.staging(thread, Staging::widened);
    if (pass_ != ConvPass::weight_gradient) converter_.widen(plain, w, w_count_);
    wide_.repack(thread, w, packed);
    if (pass_ == ConvPass::weight_gradient) converter_.round(w, plain, w_count_);
  }

  void run(int thread, void* x, float* packed, void* y) const override {
    float* wide_x = toolkit_.staging(thread, Staging::widened);
    float* wide_y = wide_x + y_start();
    if (pass_ != ConvPass::data_gradient) converter_.widen(x, wide_x, x_count_);
    if (pass_ != ConvPass::forward) converter_.widen(y, wide_y, y_count_);
    wide_.run(thread, wide_x, packed, wide_y);
    if (pass_ == ConvPass::data_gradient) converter_.round(wide_x, x, x_count_);
    if (pass_ == ConvPass::forward) converter_.round(wide_y, y, y_count_);
  }

 private:
  int64_t y_start() const { return round_up(x_count_, 16); }

  const ConvPrimitive& wide_;
  ConvPass pass_;
  Toolkit& toolkit_;
  Converter converter_;
  int64_t x_count_;
  int64_t w_count_;
  int64_t y_count_;
};

class WideningGemm : public GemmPrimitive {
 public:
  WideningGemm(const GemmCommand& shape, Toolkit& toolkit)
      : shape_(shape),
        toolkit_(toolkit),
        converter_(shape.factor_type, toolkit.kernels),
        m_(std::min(shape.m, block)),
        n_(std::min(shape.n, block)),
        k_(std::min(shape.k, block)) {
    toolkit.reserve_staging(m_ * k_ + k_ * n_ + m_ * n_, Staging::widened);
  }

  void run(int thread, const void* a, const void* b, void* c) const override {
    for (int64_t row = 0; row < shape_.m; row += m_) {
      for (int64_t column = 0; column < shape_.n; column += n_) {
        run_block(thread, a, b, c, {row, std::min(row + m_, shape_.m)},
                  {column, std::min(column + n_, shape_.n)});
      }
    }
  }

 private:
  static constexpr int64_t block = 512;

  /// Makes a dense copy of part of a matrix as it is stored.
  void widen(const void* matrix, int64_t stride, bool is_transposed, Range rows, Range columns,
             float* copy) const {
    if (is_transposed) std::swap(rows, columns);
    for (int64_t row = rows.begin; row < rows.end; ++row, copy += columns.size()) {
      converter_.widen(advanced(matrix, row * stride + columns.begin, shape_.factor_type), copy,
                       columns.size());
    }
  }

  void run_block(int thread, const void* a, const void* b, void* c, Range rows,
                 Range columns) const {
    float* wide_a = toolkit_.staging(thread, Staging::widened);
    float* wide_b = wide_a + m_ * k_;
    float* sums = wide_b + k_ * n_;
    for (int64_t first = 0; first < shape_.k; first += k_) {
      const Range depth{first, std::min(first + k_, shape_.k)};
      widen(a, shape_.a_row(), shape_.transpose_a, rows, depth, wide_a);
      widen(b, shape_.b_row(), shape_.transpose_b, depth, columns, wide_b);
      GemmCommand dense{rows.size(),        columns.size(), depth.size(), shape_.transpose_a,
                        shape_.transpose_b, wide_a,         wide_b,       sums};
      dense.adds = first > 0;
      run_gemm(dense);
    }
    for (int64_t row = rows.begin; row < rows.end; ++row, sums += columns.size()) {
      void* line = advanced(c, row * shape_.c_row() + columns.begin, shape_.result_type);
      if (is_half(shape_.result_type)) {
        converter_.round(sums, line, columns.size());
      } else if (shape_.adds) {
        auto* totals = static_cast<float*>(line);
        std::transform(sums, sums + columns.size(), totals, totals, std::plus());
      } else {
        std::copy_n(sums, columns.size(), static_cast<float*>(line));
      }
    }
  }

  GemmCommand shape_;
  Toolkit& toolkit_;
  Converter converter_;
  int64_t m_;  // of a block
  int64_t n_;
  int64_t k_;
};

}  // namespace

Converter::Converter(DType type, const CompiledKernel* table) {
  using kernels::Bf16;
  using kernels::Fp16;
  const bool is_bf16 = type == DType::bf16;
  widen_ = &find_kernel(table, is_bf16 ? kernels::Widen<Bf16>::name : kernels::Widen<Fp16>::name);
  round_ = &find_kernel(table, is_bf16 ? kernels::Round<Bf16>::name : kernels::Round<Fp16>::name);
}

// Both types' functors are the same two pointers.

void Converter::widen(const void* from, float* to, int64_t count) const {
  using Kernel = kernels::Widen<kernels::Bf16>;
  run_on_row(*widen_, Kernel{static_cast<const kernels::Bf16*>(from), to}, count);
}

void Converter::round(const float* from, void* to, int64_t count) const {
  using Kernel = kernels::Round<kernels::Bf16>;
  run_on_row(*round_, Kernel{from, static_cast<kernels::Bf16*>(to)}, count);
}

std::unique_ptr<ConvPrimitive> make_widening_conv(const ConvPrimitive& wide, ConvPass pass,
                                                  const ConvShape& shape, Toolkit& toolkit) {
  return std::make_unique<WideningConv>(wide, pass, shape, toolkit);
}

std::unique_ptr<GemmPrimitive> make_widening_gemm(const GemmCommand& shape, Toolkit& toolkit) {
  return std::make_unique<WideningGemm>(shape, toolkit);
}

}  // namespace convoy::cpu
