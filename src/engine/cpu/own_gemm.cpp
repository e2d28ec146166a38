// Matrix products with convoy's own kernels. A short side, such as a micro-batch, is the one that
// gets packed, so that the weights are read once, and where they lie.

#include "blocks.h"
#include "stage.h"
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
  int64_t k;
  bool is_k_major;  ///< Stored as [k, lines].

  /// As it is stored.
  MatrixPart part(Range some, Range depth) const {
    if (is_k_major) {
      return {advanced(start, depth.begin * lines + some.begin, type), lines, depth.size(),
              some.size()};
    }
    return {advanced(start, some.begin * k + depth.begin, type), k, some.size(), depth.size()};
  }
};

/// Computes [streamed lines, packed lines], which is c or its transpose, a block to a piece.
class OwnGemm {
 public:
  OwnGemm(const GemmCommand& c, Toolkit& toolkit)
      : command_(c),
        toolkit_(toolkit),
        is_swapped_(c.m <= 64 && c.m < c.n && c.k >= 64),
        streamed_{c.a, c.factor_type, c.m, c.k, c.transpose_a},
        packed_{c.b, c.factor_type, c.n, c.k, !c.transpose_b} {
    if (is_swapped_) std::swap(streamed_, packed_);
    m_ = even_block(streamed_.lines, most_lines, product_lanes);
    n_ = std::min(even_block(packed_.lines, most_lines / 2, strip_width),
                  round_up(packed_.lines, product_lanes));
    k_ = even_block(c.k, most_depth, product_lanes);
    toolkit.reserve_staging(m_ * padded_k() + k_ * n_ + (is_swapped_ ? 2 : 1) * m_ * n_);
  }

  int64_t pieces() const { return ceil_div(streamed_.lines, m_) * ceil_div(packed_.lines, n_); }

  void run(int64_t piece, int thread) const {
    const int64_t across = ceil_div(packed_.lines, n_);
    const Range rows = block_of(piece / across, m_, streamed_.lines);
    const Range columns = block_of(piece % across, n_, packed_.lines);
    float* a = toolkit_.staging(thread);
    float* b = a + m_ * padded_k();
    float* sums = b + k_ * n_;
    const bool is_in_place =
        !is_swapped_ && command_.result_type == DType::f32 && columns.size() % product_lanes == 0;
    Product product{.m = rows.size(), .c = sums, .c_row = n_};
    if (is_in_place) {
      product.c = static_cast<float*>(command_.c) + rows.begin * command_.n + columns.begin;
      product.c_row = command_.n;
    }
    for (int64_t i = 0; i * k_ < command_.k; ++i, product.adds = true) {
      const Range depth = block_of(i, k_, command_.k);
      product.k = depth.size();
      take_streamed(streamed_.part(rows, depth), a, product);
      multiply_strips(product, columns, depth, b);
    }
    if (!is_in_place) write_result(sums, rows, columns);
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

  void multiply_strips(Product product, Range columns, Range depth, float* strip) const {
    for (int64_t first = columns.begin; first < columns.end;
         first += strip_width, product.c += strip_width) {
      const Range some{first, std::min(first + strip_width, columns.end)};
      product.n = product.b_row = round_up(some.size(), product_lanes);
      product.b = strip;
      (packed_.is_k_major ? copies().copy : copies().transpose)(packed_.part(some, depth), strip,
                                                                product.b_row);
      toolkit_.products->multiply(product);
    }
  }

  void write_result(float* sums, Range rows, Range columns) const {
    int64_t stride = n_;
    if (is_swapped_) {
      float* turned = sums + m_ * n_;
      toolkit_.products->fp32.transpose({sums, n_, rows.size(), columns.size()}, turned, m_);
      sums = turned;
      stride = m_;
      std::swap(rows, columns);
    }
    const DType type = command_.result_type;
    toolkit_.for_type(type).round(
        sums, stride,
        {advanced(command_.c, rows.begin * command_.n + columns.begin, type), command_.n,
         rows.size(), columns.size()});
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
  stages.push_back(stage_of(std::make_shared<const OwnGemm>(command, toolkit)));
}

}  // namespace convoy::cpu
