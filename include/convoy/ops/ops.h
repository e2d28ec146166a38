// The operations that layers are made of. Tensors are [sample, spatial..., channel].
#pragma once

#include "convoy/graph/program.h"

namespace convoy::ops {

/// () -> a tensor full of `value`.
OpPtr fill(const Shape& shape, float value);

/// (a, b) -> a + b.
OpPtr add();

/// (x) -> scale * the sum over all axes but the last.
OpPtr sum_rows(float scale = 1);

/// (xs...) -> the inputs joined along the channels.
OpPtr concat();

/// (x) -> [sample, feature], with the features in PyTorch's channels-first order.
OpPtr flatten();

OpPtr relu();
OpPtr leaky_relu(float negative_slope);
OpPtr tanh();
OpPtr sigmoid();

/// (x, slot info) -> y. `key` stands for the seed and the layer.
OpPtr dropout(float probability, uint64_t key);

/// One entry per spatial axis.
struct Window {
  Shape kernel;
  Shape stride;
  Shape padding;
  Shape dilation;
};

/// (x, weight[out, kernel..., in / groups], optional bias[out]) -> y.
OpPtr conv(const Window& window, int64_t groups);

/// (x[sample, in], weight[out, in], optional bias[out]) -> y.
OpPtr dense();

OpPtr max_pool(const Window& window);
OpPtr average_pool(const Window& window);

/// (x) -> [sample, channel].
OpPtr global_average_pool();

/// (x, weight, bias) -> y, and the micro-batch's mean and biased variance.
OpPtr batch_norm(float eps);

/// (x, weight, bias, mean, variance) -> y. For evaluation: it has no gradient.
OpPtr batch_norm_with_statistics(float eps);

/// (logits, labels) -> per sample, as [sample, 1]: the loss, a by-product, 1 if predicted
/// correctly, and 1 if counted. A row with a negative label is padding.
OpPtr cross_entropy();

struct ImageTransform {
  Shape crop;                ///< The spatial size to show.
  int64_t crop_padding = 0;  ///< Zeros around the stored image that a crop may reach into.
  bool flip = false;         ///< Mirrors the last spatial axis half of the time.
  std::vector<double> mean;  ///< Per channel, after integer pixels are scaled to 0..1.
  std::vector<double> std;
  uint64_t key = 0;
};

/// (stored images, optional slot info) -> normalised floats. Without slot info nothing is random:
/// it shows the centre.
OpPtr load_images(const ImageTransform& transform);

/// Replaces chains of nodes with faster ones, going by shapes alone. Call it on a forward program,
/// before differentiation.
void fuse(Program& program);

}  // namespace convoy::ops
