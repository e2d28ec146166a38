// Operands are copied to dense channels-first arrays. Each pass is then a matrix product with the
// patches of x, which have a row per (channel, filter tap) and a column per output position.
#include "convolution.h"

#include <algorithm>
#include <vector>

#include "matrix.h"

namespace convoy::simulator {
namespace {

constexpr int64_t max_positions = 256;  // at a time, so that the patches stay in cache
constexpr int64_t in_padding = -1;

using Dense = std::array<std::vector<float>, 3>;

int64_t volume(const Layout& layout) {
  return layout.sizes[2] * layout.sizes[3] * layout.sizes[4];
}

std::array<int64_t, 3> coordinates(const Layout& layout, int64_t index) {
  const auto& sizes = layout.sizes;
  return {index / sizes[4] / sizes[3], index / sizes[4] % sizes[3], index % sizes[4]};
}

/// Calls visit(dense index, strided index) for each element.
template <class Visit>
void for_each_element(const Layout& layout, const Visit& visit) {
  const auto& [sizes, strides] = layout;
  int64_t dense = 0;
  for (int64_t n = 0; n < sizes[0]; ++n) {
    for (int64_t c = 0; c < sizes[1]; ++c) {
      for (int64_t d = 0; d < sizes[2]; ++d) {
        for (int64_t h = 0; h < sizes[3]; ++h) {
          const int64_t row = n * strides[0] + c * strides[1] + d * strides[2] + h * strides[3];
          for (int64_t w = 0; w < sizes[4]; ++w) visit(dense++, row + w * strides[4]);
        }
      }
    }
  }
}

/// The index within one channel of x that a tap of the filter meets at an output position.
int64_t source_of(const Convolution& convolution, int64_t tap, int64_t position) {
  const auto& [x, w, y] = convolution.layouts;
  const auto taps = coordinates(w, convolution.flips_filter ? volume(w) - 1 - tap : tap);
  const auto output = coordinates(y, position);
  int64_t index = 0;
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t at = output[axis] * convolution.strides[axis] - convolution.padding[axis] +
                       taps[axis] * convolution.dilation[axis];
    if (at < 0 || at >= x.sizes[2 + axis]) return in_padding;
    index = index * x.sizes[2 + axis] + at;
  }
  return index;
}

/// The patches at a run of output positions, for one sample and group at a time.
class Patches {
 public:
  Patches(const Convolution& convolution, int64_t first, int64_t positions)
      : channels_(convolution.layouts[w_role].sizes[1]),
        channel_size_(volume(convolution.layouts[x_role])) {
    for (int64_t tap = 0; tap < volume(convolution.layouts[w_role]); ++tap) {
      for (int64_t position = first; position < first + positions; ++position) {
        sources_.push_back(source_of(convolution, tap, position));
      }
    }
    values_.resize(channels_ * sources_.size());
  }

  float* data() { return values_.data(); }

  void read_from(const float* x) {
    float* value = data();
    for (int64_t channel = 0; channel < channels_; ++channel, x += channel_size_) {
      for (const int64_t source : sources_) *value++ = source == in_padding ? 0 : x[source];
    }
  }

  void add_to(float* x) {
    const float* value = data();
    for (int64_t channel = 0; channel < channels_; ++channel, x += channel_size_) {
      for (const int64_t source : sources_) {
        if (source != in_padding) x[source] += *value;
        ++value;
      }
    }
  }

 private:
  int64_t channels_;
  int64_t channel_size_;
  std::vector<int64_t> sources_;
  std::vector<float> values_;
};

void convolve_positions(const Convolution& convolution, int64_t first, Dense& dense) {
  const auto& [x, w, y] = convolution.layouts;
  const int64_t positions = std::min(max_positions, volume(y) - first);
  const int64_t groups = x.sizes[1] / w.sizes[1];
  const int64_t filters = w.sizes[0] / groups;
  const int64_t depth = w.sizes[1] * volume(w);
  Patches patches(convolution, first, positions);
  float* p = patches.data();
  for (int64_t slice = 0; slice < x.sizes[0] * groups; ++slice) {
    float* xs = &dense[x_role][slice * w.sizes[1] * volume(x)];
    float* ws = &dense[w_role][slice % groups * filters * depth];
    float* ys = &dense[y_role][slice * filters * volume(y) + first];
    if (convolution.result != x_role) patches.read_from(xs);
    if (convolution.result == y_role) {
      multiply(
          {filters, positions, depth, {ws, depth, 1}, {p, positions, 1}, {ys, volume(y), 1}, 1, 1});
    } else if (convolution.result == w_role) {
      multiply(
          {filters, depth, positions, {ys, volume(y), 1}, {p, 1, positions}, {ws, depth, 1}, 1, 1});
    } else {
      multiply({depth, positions, filters, {ws, 1, depth}, {ys, volume(y), 1}, {p, positions, 1}});
      patches.add_to(xs);
    }
  }
}

}  // namespace

int64_t Layout::elements() const {
  return sizes[0] * sizes[1] * volume(*this);
}

int64_t Layout::extent() const {
  int64_t last = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) last += (sizes[axis] - 1) * strides[axis];
  return last + 1;
}

void convolve(const Convolution& convolution, const std::array<float*, 3>& operands) {
  Dense dense;
  for (const Role role : {x_role, w_role, y_role}) {
    dense[role].resize(convolution.layouts[role].elements());
    if (role == convolution.result) continue;
    for_each_element(convolution.layouts[role],
                     [&](int64_t to, int64_t from) { dense[role][to] = operands[role][from]; });
  }
  for (int64_t first = 0; first < volume(convolution.layouts[y_role]); first += max_positions) {
    convolve_positions(convolution, first, dense);
  }
  const float* sums = dense[convolution.result].data();
  float* result = operands[convolution.result];
  const float alpha = convolution.alpha;
  const float beta = convolution.beta;
  for_each_element(convolution.layouts[convolution.result], [&](int64_t from, int64_t to) {
    result[to] = beta == 0 ? alpha * sums[from] : alpha * sums[from] + beta * result[to];
  });
}

}  // namespace convoy::simulator
