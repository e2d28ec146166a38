// Metrics from pictures and their features.
#include <algorithm>
#include <cmath>

#include "convoy/eval/quality/distances.h"
#include "convoy/eval/quality/image_quality.h"
#include "scorers.h"

namespace convoy {
namespace {

/// Means over samples, of pixels as a file of the dataset's type would hold them.
class PictureQuality : public Scorer {
 public:
  PictureQuality(const TensorType& pictures, double white)
      : width_(pictures.shape.end()[-2]), channels_(pictures.columns()), white_(white) {
    const int64_t values = pictures.elements() / pictures.shape[0];
    height_ = values / (width_ * channels_);
    const bool is_volume = pictures.shape.size() == 5;
    for (const QualityMeasure& measure : quality_measures()) {
      if (!measure.suits(height_, width_, channels_) || (is_volume && measure.needs_luma)) continue;
      measures_.push_back(measure);
      names.emplace_back(measure.name);
    }
    sum_count = std::ssize(measures_);
    const bool has_windows = measures_.size() > 1;
    scratch_bytes = checked_mul(values, has_windows ? quality_bytes_per_value : 8);
    flops_per_row =
        40 * static_cast<double>(values) +
        (has_windows ? quality_flops_per_pixel * static_cast<double>(height_ * width_) : 0);
  }

  void add(const InferenceSlot& slot, int64_t sample, std::span<double> sums,
           std::span<float> /*kept*/) const override {
    const Picture reference = stored(slot.output(output::reference, sample));
    const Picture picture = stored(slot.output(output::picture, sample));
    for (size_t i = 0; i < measures_.size(); ++i) sums[i] += measures_[i].score(reference, picture);
  }

  std::vector<double> finish(std::span<const double> sums, std::span<const float> /*kept*/,
                             int64_t rows) const override {
    std::vector<double> means(sums.begin(), sums.end());
    for (double& mean : means) mean /= static_cast<double>(rows);
    return means;
  }

 private:
  Picture stored(std::span<const float> values) const {
    Picture picture{height_, width_, channels_, {values.begin(), values.end()}};
    for (float& value : picture.values) {
      value = static_cast<float>(std::rint(std::clamp(value, 0.0F, 1.0F) * white_) * 255 / white_);
    }
    return picture;
  }

  int64_t height_ = 0;  // A volume's slices lie below each other.
  int64_t width_;
  int64_t channels_;
  double white_;
  std::vector<QualityMeasure> measures_;
};

/// A row keeps its real features, and then its generated ones.
class FeatureDistances : public Scorer {
 public:
  explicit FeatureDistances(int64_t width) : width_(width) {
    names = {"frechet_distance", "kernel_distance"};
    kept_per_row = 2 * width;
    scratch_bytes = distances_bytes(width);
    flops_per_row = distances_flops_per_row(width);
  }

  void add(const InferenceSlot& slot, int64_t sample, std::span<double> /*sums*/,
           std::span<float> kept) const override {
    std::ranges::copy(slot.output(output::real_features, sample), kept.begin());
    std::ranges::copy(slot.output(output::generated_features, sample), kept.begin() + width_);
  }

  std::vector<double> finish(std::span<const double> /*sums*/, std::span<const float> kept,
                             int64_t rows) const override {
    const FeatureSet real{kept.data(), rows, width_, kept_per_row};
    const FeatureSet generated{kept.data() + width_, rows, width_, kept_per_row};
    return {frechet_distance(real, generated), kernel_distance(real, generated)};
  }

 private:
  int64_t width_;
};

}  // namespace

void add_picture_scorers(const Graph& graph, Scorers& scorers) {
  if (const TensorType* pictures = graph.eval.output_type(output::picture)) {
    scorers.push_back(std::make_unique<PictureQuality>(*pictures, graph.scoring.white));
  }
  if (const TensorType* features = graph.eval.output_type(output::generated_features)) {
    scorers.push_back(std::make_unique<FeatureDistances>(features->columns()));
  }
}

}  // namespace convoy
