#include "direct_gradient.h"

#include <algorithm>
#include <span>

#include "convoy/base/error.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace convoy::cpu {

#ifdef __x86_64__

namespace {

constexpr int64_t outputs_per_tile = 16;
constexpr int64_t positions_per_pass = 128;  // few enough for x and dy to stay near the L1 cache
constexpr int64_t most_channels = 128;
constexpr int64_t most_padded_floats = 1 << 18;

/// How far the windows reach, padding included.
int64_t reach(const WindowAxis& axis) {
  return (axis.output - 1) * axis.stride + axis.kernel;
}

int64_t padded_floats(const ConvShape& shape) {
  return element_count({reach(shape.axes[0]), reach(shape.axes[1]), shape.in_channels});
}

/// sums[r, 0..16) += x[corner + r] * dy[0..16) over the positions. The sums stay in registers.
template <int rows>
[[gnu::target("avx2,fma")]] void add_products(const float* x, std::span<const int32_t> corners,
                                              const float* dy, int64_t outputs, float* sums) {
  __m256 low[rows];
  __m256 high[rows];
#pragma GCC unroll 6
  for (int r = 0; r < rows; ++r) {
    low[r] = _mm256_loadu_ps(sums + r * outputs);
    high[r] = _mm256_loadu_ps(sums + r * outputs + 8);
  }
  for (const int32_t corner : corners) {
    const __m256 dy_low = _mm256_loadu_ps(dy);
    const __m256 dy_high = _mm256_loadu_ps(dy + 8);
    const float* inputs = x + corner;
#pragma GCC unroll 6
    for (int r = 0; r < rows; ++r) {
      const __m256 input = _mm256_set1_ps(inputs[r]);
      low[r] = _mm256_fmadd_ps(input, dy_low, low[r]);
      high[r] = _mm256_fmadd_ps(input, dy_high, high[r]);
    }
    dy += outputs;
  }
#pragma GCC unroll 6
  for (int r = 0; r < rows; ++r) {
    _mm256_storeu_ps(sums + r * outputs, low[r]);
    _mm256_storeu_ps(sums + r * outputs + 8, high[r]);
  }
}

/// In channels-last order, one line of a window is contiguous in x, and so needs no unfolding.
class DirectGradient : public ConvPrimitive {
 public:
  DirectGradient(const ConvShape& shape, OneDnn& library)
      : shape_(shape),
        library_(library),
        down_(shape.axes[0]),
        across_(shape.axes[1]),
        line_floats_(reach(across_) * shape.in_channels) {
    library.reserve_staging(padded_floats(shape));
    for (int64_t h = 0; h < down_.output; ++h) {
      for (int64_t w = 0; w < across_.output; ++w) {
        corners_.push_back(static_cast<int32_t>(h * down_.stride * line_floats_ +
                                                w * across_.stride * shape.in_channels));
      }
    }
  }

  int64_t packed_bytes() const override { return filter_rows() * shape_.out_channels * 4; }

  void repack(int /*thread*/, void* plain, float* packed) const override {
    const int64_t rows = filter_rows();
    const int64_t outputs = shape_.out_channels;
    for (int64_t first = 0; first < outputs; first += outputs_per_tile) {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t o = first; o < first + outputs_per_tile; ++o) {
          static_cast<float*>(plain)[o * rows + row] = packed[row * outputs + o];
        }
      }
    }
  }

  void run(int thread, void* x, float* packed, void* y) const override {
    float* padded = library_.staging(thread);
    std::fill_n(packed, filter_rows() * shape_.out_channels, 0.0F);
    std::fill_n(padded, reach(down_) * line_floats_, 0.0F);
    const Range positions{0, std::ssize(corners_)};
    const int64_t passes = std::max<int64_t>(positions.size() / positions_per_pass, 1);
    for (int64_t sample = 0; sample < shape_.batch; ++sample) {
      copy_inside(static_cast<float*>(x) + sample * shape_.input_positions() * shape_.in_channels,
                  padded);
      for (int64_t pass = 0; pass < passes; ++pass) {
        const Range part = share_of(positions, passes, pass);
        add_pass(
            padded, std::span(corners_).subspan(part.begin, part.size()),
            static_cast<float*>(y) + (sample * positions.size() + part.begin) * shape_.out_channels,
            packed);
      }
    }
  }

 private:
  int64_t filter_rows() const { return shape_.taps() * shape_.in_channels; }

  void copy_inside(const float* sample, float* padded) const {
    const int64_t channels = shape_.in_channels;
    const int64_t lines = std::min(down_.input, reach(down_) - down_.padding);
    const int64_t width = std::min(across_.input, reach(across_) - across_.padding);
    for (int64_t h = 0; h < lines; ++h) {
      std::copy_n(sample + h * across_.input * channels, width * channels,
                  padded + (h + down_.padding) * line_floats_ + across_.padding * channels);
    }
  }

  void add_pass(const float* padded, std::span<const int32_t> corners, const float* dy,
                float* packed) const {
    const int64_t outputs = shape_.out_channels;
    const int64_t run = across_.kernel * shape_.in_channels;
    for (int64_t o = 0; o < outputs; o += outputs_per_tile) {
      for (int64_t line = 0; line < down_.kernel; ++line) {
        const float* x = padded + line * line_floats_;
        float* sums = packed + line * run * outputs + o;
        int64_t i = 0;
        for (; i + 6 <= run; i += 6)
          add_products<6>(x + i, corners, dy + o, outputs, sums + i * outputs);
        for (; i + 3 <= run; i += 3)
          add_products<3>(x + i, corners, dy + o, outputs, sums + i * outputs);
        for (; i < run; ++i) add_products<1>(x + i, corners, dy + o, outputs, sums + i * outputs);
      }
    }
  }

  ConvShape shape_;
  OneDnn& library_;
  WindowAxis down_;
  WindowAxis across_;
  int64_t line_floats_;
  std::vector<int32_t> corners_;  // of each output position's window, in the padded sample
};

}  // namespace

bool suits_direct_gradient(const ConvShape& shape) {
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.dilation == 1 && axis.padding < axis.kernel;
  };
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         !__builtin_cpu_supports("avx512f") && shape.axes.size() == 2 && shape.groups == 1 &&
         std::ranges::all_of(shape.axes, is_plain) && shape.out_channels % outputs_per_tile == 0 &&
         std::max(shape.in_channels, shape.out_channels) <= most_channels &&
         padded_floats(shape) <= most_padded_floats;
}

std::unique_ptr<ConvPrimitive> make_direct_gradient(const ConvShape& shape, OneDnn& library) {
  return std::make_unique<DirectGradient>(shape, library);
}

#else

bool suits_direct_gradient(const ConvShape& /*shape*/) {
  return false;
}

std::unique_ptr<ConvPrimitive> make_direct_gradient(const ConvShape& /*shape*/,
                                                    OneDnn& /*library*/) {
  throw Error("the direct weight gradient is for x86-64");
}

#endif

}  // namespace convoy::cpu
