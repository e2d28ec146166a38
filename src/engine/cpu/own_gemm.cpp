// Matrix products with convoy's own kernels. A short side, such as a micro-batch, is the one that
// gets packed, so that the weights are read once, and where they lie.

#include "batched.h"
#include "toolkit.h"

namespace convoy::cpu {
namespace {

// A block of each factor and their sums about fill a second-level cache.
constexpr int64_t most_lines = 512;
constexpr int64_t most_depth = 256;
constexpr int64_t strip_width = 64;

/// A factor, as `lines` vectors of length k: the rows of a, or the columns of b.
struct Factor {
  const void* start;
  DType type;
  int64_t lines;
  MatrixStrides strides;
  bool is_k_major;  ///< Stored as [k, lines].

  /// Part of one matrix of the batch, as it is stored.
  MatrixPart part(int64_t matrix, Range some, Range depth) const {
    const auto [rows, columns] = is_k_major ? std::pair(depth, some) : std::pair(some, depth);
    return {
        advanced(start, matrix * strides.batch + rows.begin * strides.row + columns.begin, type),
        strides.row, rows.size(), columns.size()};
  }
};

/// Computes [streamed lines, packed lines], which is c or its transpose, block by block.
class OwnGemm {
 public:
  OwnGemm(const GemmCommand& c, Toolkit& toolkit)
      : command_(c),
        toolkit_(toolkit),
        is_swapped_(c.m <= 64 && c.m < c.n && c.k >= 64),
        streamed_{c.a, c.factor_type, c.m, {c.a_row(), c.a_strides.batch}, c.transpose_a},
        packed_{c.b, c.factor_type, c.n, {c.b_row(), c.b_strides.batch}, !c.transpose_b} {
    if (is_swapped_) std::swap(streamed_, packed_);
    m_ = even_block(streamed_.lines, most_lines, product_lanes);
    n_ = std::min(even_block(packed_.lines, most_lines / 2, strip_width),
                  round_up(packed_.lines, product_lanes));
    k_ = even_block(c.k, most_depth, product_lanes);
    toolkit.reserve_staging(m_ * padded_k() + k_ * n_ + (is_swapped_ ? 2 : 1) * m_ * n_);
  }

  int64_t blocks() const { return ceil_div(streamed_.lines, m_) * ceil_div(packed_.lines, n_); }

  /// Blocks are numbered through the batch.
  void run(int64_t block, int thread) const {
    const int64_t matrix = block / blocks();
    const int64_t across = ceil_div(packed_.lines, n_);
    const Range rows = block_of(block % blocks() / across, m_, streamed_.lines);
    const Range columns = block_of(block % across, n_, packed_.lines);
    const MatrixPart c =
        is_swapped_ ? result(matrix, columns, rows) : result(matrix, rows, columns);
    float* a = toolkit_.staging(thread);
    float* b = a + m_ * padded_k();
    float* sums = b + k_ * n_;
    const bool is_in_place =
        !is_swapped_ && command_.result_type == DType::f32 && columns.size() % product_lanes == 0;
    Product product{.m = rows.size(), .c = sums, .c_row = n_, .adds = command_.adds};
    if (is_in_place) {
      product.c = static_cast<float*>(const_cast<void*>(c.first));
      product.c_row = c.row;
    } else if (command_.adds) {
      const StorageKernels& fp32 = toolkit_.products->fp32;
      (is_swapped_ ? fp32.transpose : fp32.copy)(c, sums, n_);
    }
    for (int64_t i = 0; i * k_ < command_.k; ++i, product.adds = true) {
      const Range depth = block_of(i, k_, command_.k);
      product.k = depth.size();
      take_streamed(streamed_.part(matrix, rows, depth), a, product);
      multiply_strips(product, matrix, columns, depth, b);
    }
    if (!is_in_place) write_result(sums, c);
  }

 private:
  int64_t padded_k() const { return k_ | product_lanes; }  // so that rows share no cache sets
  const StorageKernels& copies() const { return toolkit_.for_type(command_.factor_type); }

  void take_streamed(const MatrixPart& part, float* copy, Product& product) const {
    if (streamed_.type == DType::f32 && (is_swapped_ || !streamed_.is_k_major)) {
      product.a = static_cast<const float*>(part.first);
      product.a_row = streamed_.is_k_major ? 1 : part.row;
      product.a_column = streamed_.is_k_major ? part.row : 1;
      return;
    }
    (streamed_.is_k_major ? copies().transpose : copies().copy)(part, copy, padded_k());
    product.a = copy;
    product.a_row = padded_k();
    product.a_column = 1;
  }

  void multiply_strips(Product product, int64_t matrix, Range columns, Range depth,
                       float* strip) const {
    for (int64_t first = columns.begin; first < columns.end;
         first += strip_width, product.c += strip_width) {
      const Range some{first, std::min(first + strip_width, columns.end)};
      product.n = product.b_row = round_up(some.size(), product_lanes);
      product.b = strip;
      (packed_.is_k_major ? copies().copy : copies().transpose)(packed_.part(matrix, some, depth),
                                                                strip, product.b_row);
      toolkit_.products->multiply(product);
    }
  }

  MatrixPart result(int64_t matrix, Range rows, Range columns) const {
    const int64_t row = command_.c_row();
    const int64_t first = matrix * command_.c_strides.batch + rows.begin * row + columns.begin;
    return {advanced(command_.c, first, command_.result_type), row, rows.size(), columns.size()};
  }

  void write_result(float* sums, const MatrixPart& c) const {
    int64_t stride = n_;
    if (is_swapped_) {
      float* turned = sums + m_ * n_;
      toolkit_.products->fp32.transpose({sums, n_, c.columns, c.rows}, turned, m_);
      sums = turned;
      stride = m_;
    }
    toolkit_.for_type(command_.result_type).round(sums, stride, c);
  }

  GemmCommand command_;
  const Toolkit& toolkit_;
  bool is_swapped_;
  Factor streamed_;
  Factor packed_;
  int64_t m_;  // of a block
  int64_t n_;
  int64_t k_;
};

}  // namespace

bool takes_own_gemm(const GemmCommand& command, const Toolkit& toolkit) {
  const DType type = command.factor_type;
  return toolkit.products != nullptr && !(is_half(type) && toolkit.onednn.multiplies(type));
}

void add_own_gemm_stages(const GemmCommand& command, Toolkit& toolkit, Stages& stages) {
  const OwnGemm gemm(command, toolkit);
  stages.push_back(stage_of_blocks(command, gemm.blocks(),
                                   [gemm](int64_t block, int thread) { gemm.run(block, thread); }));
}

}  // namespace convoy::cpu
