#include "convoy/eval/quality/image_quality.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace convoy {
namespace {

constexpr double peak = 255;
constexpr int64_t ssim_side = 11;
constexpr int64_t uiqi_side = 8;
constexpr int64_t vif_side = 17;
/// Variances below this are rounding.
constexpr double no_variance = 1e-10;

struct Plane {
  int64_t height;
  int64_t width;
  std::vector<double> values = std::vector<double>(height * width);
};

/// One axis of a separable window. It adds up to 1.
using Taps = std::vector<double>;

Taps gaussian(int64_t side, double sigma) {
  Taps taps(side);
  for (int64_t i = 0; i < side; ++i) {
    const double distance = static_cast<double>(2 * i + 1 - side) / (2 * sigma);
    taps[i] = std::exp(-distance * distance / 2);
  }
  const double total = std::accumulate(taps.begin(), taps.end(), 0.0);
  for (double& tap : taps) tap /= total;
  return taps;
}

Plane luma_of(const Picture& picture) {
  Plane luma{picture.height, picture.width};
  const float* pixel = picture.values.data();
  for (double& value : luma.values) {
    // In thousandths, so that a half is exactly a half.
    value = picture.channels == 1
                ? pixel[0]
                : std::round((299.0 * pixel[0] + 587.0 * pixel[1] + 114.0 * pixel[2]) / 1000);
    pixel += picture.channels;
  }
  return luma;
}

/// Wherever the window lies wholly inside.
Plane blurred(const Plane& plane, const Taps& taps) {
  const int64_t side = std::ssize(taps);
  Plane result{plane.height - side + 1, plane.width - side + 1};
  std::vector<double> line(plane.width);
  for (int64_t y = 0; y < result.height; ++y) {
    std::ranges::fill(line, 0.0);
    double* out = &result.values[y * result.width];
    for (int64_t k = 0; k < side; ++k) {
      const double* from = &plane.values[(y + k) * plane.width];
      for (int64_t x = 0; x < plane.width; ++x) line[x] += taps[k] * from[x];
    }
    for (int64_t k = 0; k < side; ++k) {
      for (int64_t x = 0; x < result.width; ++x) out[x] += taps[k] * line[x + k];
    }
  }
  return result;
}

Plane product_of(Plane a, const Plane& b) {
  for (size_t i = 0; i < a.values.size(); ++i) a.values[i] *= b.values[i];
  return a;
}

/// Of two images under one window.
struct Moments {
  double mean_a;
  double mean_b;
  double variance_a;
  double variance_b;
  double covariance;
};

/// Calls use(moments) for each place of the window, and returns how many there are.
template <class Use>
double for_each_window(const Plane& a, const Plane& b, const Taps& taps, const Use& use) {
  const Plane means_a = blurred(a, taps);
  const Plane means_b = blurred(b, taps);
  const Plane aa = blurred(product_of(a, a), taps);
  const Plane bb = blurred(product_of(b, b), taps);
  const Plane ab = blurred(product_of(a, b), taps);
  for (size_t i = 0; i < ab.values.size(); ++i) {
    const double mean_a = means_a.values[i];
    const double mean_b = means_b.values[i];
    use(Moments{mean_a, mean_b, aa.values[i] - mean_a * mean_a, bb.values[i] - mean_b * mean_b,
                ab.values[i] - mean_a * mean_b});
  }
  return static_cast<double>(ab.values.size());
}

double psnr(const Picture& reference, const Picture& image) {
  double squares = 0;
  for (size_t i = 0; i < image.values.size(); ++i) {
    const double error = double{reference.values[i]} - image.values[i];
    squares += error * error;
  }
  const double mean = squares / static_cast<double>(image.values.size());
  return mean == 0 ? highest_psnr : std::min(10 * std::log10(peak * peak / mean), highest_psnr);
}

double ssim(const Picture& reference, const Picture& image) {
  constexpr double c1 = 0.01 * peak * 0.01 * peak;
  constexpr double c2 = 0.03 * peak * 0.03 * peak;
  double sum = 0;
  const double count = for_each_window(
      luma_of(reference), luma_of(image), gaussian(ssim_side, 1.5), [&](const Moments& m) {
        sum +=
            (2 * m.mean_a * m.mean_b + c1) * (2 * m.covariance + c2) /
            ((m.mean_a * m.mean_a + m.mean_b * m.mean_b + c1) * (m.variance_a + m.variance_b + c2));
      });
  return sum / count;
}

/// A factor whose terms both vanish counts as 1.
double uiqi(const Picture& reference, const Picture& image) {
  double sum = 0;
  const double count = for_each_window(
      luma_of(reference), luma_of(image), Taps(uiqi_side, 1.0 / uiqi_side), [&](const Moments& m) {
        const double brightness = m.mean_a * m.mean_a + m.mean_b * m.mean_b;
        const double spread = m.variance_a + m.variance_b;
        sum += (brightness == 0 ? 1 : 2 * m.mean_a * m.mean_b / brightness) *
               (spread < no_variance ? 1 : 2 * m.covariance / spread);
      });
  return sum / count;
}

Plane halved(const Plane& plane) {
  Plane half{(plane.height + 1) / 2, (plane.width + 1) / 2};
  for (int64_t y = 0; y < half.height; ++y) {
    for (int64_t x = 0; x < half.width; ++x) {
      half.values[y * half.width + x] = plane.values[2 * (y * plane.width + x)];
    }
  }
  return half;
}

/// So that a flat image has exactly no variance.
Plane less_its_first_value(Plane plane) {
  const double first = plane.values[0];
  for (double& value : plane.values) value -= first;
  return plane;
}

/// In nats, summed over windows and scales.
struct Information {
  double in_reference = 0;
  double kept = 0;
  bool image_varies = false;

  /// The image is taken for the reference times a gain, plus noise. The eye adds noise to both.
  void add(const Moments& m) {
    constexpr double eye_noise = 2;
    image_varies |= m.variance_b >= no_variance;
    if (m.variance_a < no_variance) return;
    in_reference += std::log1p(m.variance_a / eye_noise);
    if (m.variance_b < no_variance || m.covariance <= 0) return;
    const double gain = m.covariance / m.variance_a;
    const double noise = std::max(m.variance_b - gain * m.covariance, 0.0);
    kept += std::log1p(gain * gain * m.variance_a / (noise + eye_noise));
  }
};

double vif(const Picture& reference, const Picture& image) {
  if (std::ranges::any_of(image.values, [](float value) { return std::isnan(value); })) return NAN;
  Plane a = less_its_first_value(luma_of(reference));
  Plane b = less_its_first_value(luma_of(image));
  Information information;
  for (int64_t side = vif_side; side >= 3; side = side / 2 + 1) {
    const Taps taps = gaussian(side, static_cast<double>(side) / 5);
    if (side < vif_side) {
      a = halved(blurred(a, taps));
      b = halved(blurred(b, taps));
    }
    if (std::min(a.height, a.width) < side) break;
    for_each_window(a, b, taps, [&](const Moments& m) { information.add(m); });
  }
  if (information.in_reference > 0) return information.kept / information.in_reference;
  return information.image_varies ? 0 : 1;
}

}  // namespace

const std::vector<QualityMeasure>& quality_measures() {
  static const std::vector<QualityMeasure> measures{{"psnr", 1, false, psnr},
                                                    {"ssim", ssim_side, true, ssim},
                                                    {"uiqi", uiqi_side, true, uiqi},
                                                    {"vif", vif_side, true, vif}};
  return measures;
}

}  // namespace convoy
