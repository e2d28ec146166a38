// The operations that layers are made of. Tensors are [sample, spatial..., channel].
#pragma once

#include <array>

#include "convoy/ops/tensor.h"

namespace convoy::ops {

/// () -> a tensor full of `value`.
OpPtr fill(const Shape& shape, float value);

/// (a, b) -> a + b. This and multiply() broadcast, as elementwise.h describes.
OpPtr add();

/// (a) -> scale * a.
OpPtr scale(float factor);
/// (a, b) -> a_weight * a + b_weight * b.
OpPtr weighted_sum(float a_weight, float b_weight);
/// (a, b) -> a * b, element by element.
OpPtr multiply();
/// (x) -> scale * the sum over all axes but the last.
OpPtr sum_rows(float scale = 1);

/// (x) -> [sample, feature], with the features in PyTorch's channels-first order.
OpPtr flatten();
/// (x[sample, feature]) -> samples of this shape. It undoes flatten().
OpPtr unflatten(const Shape& sample);
/// (x) -> x with so many more positions at the ends of each spatial axis, which repeat the other
/// end.
OpPtr circular_pad(const Shape& before, const Shape& after);
/// (x[sample, channel]) -> x at each position of [sample, positions..., channel].
OpPtr broadcast(const Shape& positions);

OpPtr relu();
OpPtr leaky_relu(float negative_slope);
OpPtr tanh();
OpPtr sigmoid();
OpPtr exp();
/// Clamps to 0..1.
OpPtr unit_clamp();

/// (x, step info) -> y. `key` stands for the seed and the layer.
OpPtr dropout(float probability, uint64_t key);
/// (step info) -> standard normal numbers.
OpPtr normal_noise(const Shape& shape, uint64_t key);
/// (step info) -> multiples of 2^-24 that are uniform in [0, 1).
OpPtr uniform_noise(const Shape& shape, uint64_t key);

/// One entry per spatial axis.
struct Window {
  Shape kernel;
  Shape stride;
  Shape padding;
  Shape dilation;
  /// For pooling, as in PyTorch: a last window may reach beyond the padding.
  bool ceil_mode = false;
};

/// (x, weight[out, kernel..., in / groups], optional bias[out]) -> y. `has_bounded_input` says that
/// x holds no outliers, which allows faster algorithms; see ConvShape.
OpPtr conv(const Window& window, int64_t groups, bool has_bounded_input = false);

/// (x, weight[in, kernel..., out / groups], optional bias[out]) -> y.
OpPtr conv_transpose(const Window& window, const Shape& output_padding, int64_t groups,
                     bool has_bounded_input = false);
/// (x[..., in], weight[out, in], optional bias[out]) -> y.
OpPtr dense();

OpPtr max_pool(const Window& window);
/// It divides by the whole kernel's size, however much of a window lies outside x.
OpPtr average_pool(const Window& window);

/// (x) -> [sample, channel].
OpPtr global_average_pool();

/// (x) -> x with `extent` along one spatial axis, as torch.nn.functional.interpolate gives it.
OpPtr interpolate(size_t axis, int64_t extent, bool linear);
/// (x) -> the `extent` lowest frequencies along one spatial axis.
OpPtr low_pass(size_t axis, int64_t extent);
/// (a part of a spectrum[out, kernel..., in]) -> what it adds to the real filter of that shape.
OpPtr filter_of_spectrum(bool imaginary);

/// (x, weight, bias) -> y, the micro-batch's mean and biased variance, and a scale.
OpPtr batch_norm(float eps);

/// (x, weight, bias, mean, variance) -> y. The two statistics get no gradient.
OpPtr batch_norm_with_statistics(float eps);

/// (x, weight[sample, channel], bias[sample, channel]) -> y, normalised over each sample's
/// positions.
OpPtr instance_norm(float eps);
/// (x, weight, bias) -> y, normalised over each sample's groups of channels.
OpPtr group_norm(int64_t groups, float eps);
/// (x, weight, optional bias) -> y, normalised over the last axis.
OpPtr layer_norm(float eps);
/// (x, weight) -> y, divided by its root mean square over the last axis.
OpPtr rms_norm(float eps);

/// A flag each for depth, height and width. An image has only the last two axes.
using Axes = std::array<bool, 3>;

struct ImageTransform {
  Shape crop;                ///< The spatial size to show.
  int64_t crop_padding = 0;  ///< A border around the stored image that a crop may reach into.
  float outside = 0;         ///< The stored value of that border.
  Axes flips{};              ///< Each of these axes is mirrored half of the time.
  std::vector<double> mean;  ///< Per channel, after integer pixels are scaled to 0..1.
  std::vector<double> std;
  uint64_t key = 0;
};

/// (stored images, optional step info) -> normalised floats. Without step info nothing is random:
/// it shows the centre.
OpPtr load_images(const ImageTransform& transform);

/// Replaces chains of nodes with faster ones, going by shapes alone. Call it on a forward program,
/// before differentiation.
void fuse(Program& program);

/// Spares the passes that only add up two gradients, where their reader can. Call it once all
/// gradients have been contributed.
void fuse_gradients(Program& program);

/// (x) -> x as `type`: from fp32 to a 16-bit type, or back. It has no gradient.
OpPtr cast(DType type);

/// Makes a finished program multiply in `half_type`, and keep activations and their gradients that
/// way as far as its ops allow. Variables, contributions and results stay fp32, as do the layers
/// whose names start with `exempt`, unless that is empty.
void mix_precision(Program& program, DType half_type, const std::string& exempt = "");

}  // namespace convoy::ops
