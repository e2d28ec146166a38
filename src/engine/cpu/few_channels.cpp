// Convolutions of images and volumes with few channels, such as a network's first. oneDNN pads
// those channels to a whole vector. Here the vectors run along the outputs, and one line of a
// window, which is contiguous in x, is a run of the sum.

#include "blocks.h"
#include "convoy/device/device_model.h"
#include "partial_filters.h"
#include "stage.h"
#include "toolkit.h"

namespace convoy::cpu {
namespace {

constexpr int64_t most_band_floats = 6144;  // half of a first-level cache

/// One sample of x in fp32, with its padding written out.
class PaddedSample {
 public:
  explicit PaddedSample(const ConvShape& shape)
      : axes_(three_axes(shape.axes)),
        channels_(shape.in_channels),
        line_(reach(axes_[2]) * channels_),
        plane_(reach(axes_[1]) * line_) {}

  /// Copies write whole vectors, and so need some more.
  int64_t floats() const {
    return round_up(reach(axes_[0]) * plane_, product_lanes) + product_lanes;
  }

  int64_t window_line() const { return axes_[2].kernel * channels_; }
  int64_t window_step() const { return axes_[2].stride * channels_; }

  /// Where each line of the first window starts, and the first window of each line of outputs.
  std::vector<int64_t> window_lines() const {
    return starts(axes_[0].kernel, 1, axes_[1].kernel, 1);
  }
  std::vector<int64_t> output_lines() const {
    return starts(axes_[0].output, axes_[0].stride, axes_[1].output, axes_[1].stride);
  }

  /// Calls visit(a plane of the sample that starts at `x`, its place in `padded`, the line there).
  template <class Visit>
  void for_each_plane(const void* x, DType type, float* padded, const Visit& visit) const {
    const int64_t line = axes_[2].input * channels_;
    padded += axes_[0].padding * plane_ + axes_[1].padding * line_ + axes_[2].padding * channels_;
    for (int64_t z = 0; z < axes_[0].input; ++z) {
      visit(MatrixPart{advanced(x, z * axes_[1].input * line, type), line, axes_[1].input, line},
            padded + z * plane_, line_);
    }
  }

 private:
  static int64_t reach(const WindowAxis& axis) {
    return std::max((axis.output - 1) * axis.stride + axis.kernel, axis.padding + axis.input);
  }

  std::vector<int64_t> starts(int64_t planes, int64_t plane_step, int64_t lines,
                              int64_t line_step) const {
    std::vector<int64_t> all(planes * lines);
    for (int64_t i = 0; i < planes * lines; ++i) {
      all[i] = i / lines * plane_step * plane_ + i % lines * line_step * line_;
    }
    return all;
  }

  std::array<WindowAxis, 3> axes_;
  int64_t channels_;
  int64_t line_;
  int64_t plane_;
};

/// Any pass. A piece is a run of samples.
class FewChannelPass {
 public:
  FewChannelPass(const ConvCommand& command, Toolkit& toolkit)
      : command_(command),
        shape_(command_.shape),
        toolkit_(toolkit),
        copies_(toolkit.for_type(shape_.type)),
        sample_(shape_),
        window_lines_(sample_.window_lines()),
        output_lines_(sample_.output_lines()),
        width_(shape_.axes.back().output),
        outputs_(shape_.out_channels),
        window_(shape_.taps() * shape_.in_channels),
        padded_window_(round_up(window_, product_lanes)),
        band_(std::clamp<int64_t>(most_band_floats / (width_ * outputs_), 1,
                                  std::ssize(output_lines_))),
        filters_(command, count_pieces(command), toolkit) {
    toolkit.reserve_staging(sample_.floats() + 2 * filter_floats() + band_floats() +
                            band_ * width_ * padded_window_);
  }

  FewChannelPass(const FewChannelPass&) = delete;

  const PartialFilters& filters() const { return filters_; }
  int64_t pieces() const { return filters_.parts(); }

  void run(int64_t piece, int thread) const {
    Buffers at{.sample = toolkit_.staging(thread)};
    at.filter = at.sample + sample_.floats();
    at.band = at.filter + 2 * filter_floats();
    at.windows = at.band + band_floats();
    std::fill_n(at.sample, sample_.floats(), 0.0F);
    const Range samples = share_of({0, shape_.batch}, pieces(), piece);
    if (command_.pass == ConvPass::forward) return forward(samples, at);
    if (command_.pass == ConvPass::data_gradient) return data_gradient(samples, at);
    weight_gradient(samples, at, filters_.part(piece));
  }

 private:
  struct Buffers {
    float* sample;
    float* filter;   ///< With room for its transpose too.
    float* band;     ///< Some lines of y, in fp32.
    float* windows;  ///< For each of those positions, the gradient of its window.
  };

  static int64_t count_pieces(const ConvCommand& command) {
    const ConvShape& shape = command.shape;
    const auto worthwhile = static_cast<int64_t>(std::clamp(shape.flops() / 2e6, 1.0, 64.0));
    const bool is_summed = command.pass == ConvPass::weight_gradient;
    return std::min({shape.batch, worthwhile, is_summed ? cpu_gradient_parts(shape) : worthwhile});
  }

  int64_t filter_floats() const { return padded_window_ * outputs_; }
  int64_t band_floats() const { return band_ * width_ * outputs_; }
  int64_t lines() const { return std::ssize(output_lines_); }
  MatrixPart filter() const { return {command_.w, window_, outputs_, window_}; }

  void* x_of(int64_t sample) const {
    return advanced(command_.x, sample * shape_.input_positions() * shape_.in_channels,
                    shape_.type);
  }

  /// As one row.
  MatrixPart y_of(int64_t sample, Range some_lines) const {
    const int64_t line = width_ * outputs_;
    return {advanced(command_.y, (sample * lines() + some_lines.begin) * line, shape_.type), 0, 1,
            some_lines.size() * line};
  }

  const float* in_fp32(const MatrixPart& y, float* copy) const {
    if (!is_half(shape_.type)) return static_cast<const float*>(y.first);
    copies_.copy(y, copy, 0);
    return copy;
  }

  void forward(Range samples, const Buffers& at) const {
    copies_.transpose(filter(), at.filter, outputs_);
    Product product{.m = width_,
                    .n = outputs_,
                    .k = sample_.window_line(),
                    .a_row = sample_.window_step(),
                    .a_column = 1,
                    .b = at.filter,
                    .b_row = outputs_,
                    .c_row = outputs_,
                    .runs = std::ssize(window_lines_),
                    .run_starts = window_lines_.data()};
    for (int64_t sample = samples.begin; sample < samples.end; ++sample) {
      sample_.for_each_plane(x_of(sample), shape_.type, at.sample, copies_.copy);
      for (int64_t line = 0; line < lines(); ++line) {
        const MatrixPart y = y_of(sample, {line, line + 1});
        product.a = at.sample + output_lines_[line];
        product.c =
            is_half(shape_.type) ? at.band : static_cast<float*>(const_cast<void*>(y.first));
        toolkit_.products->multiply(product);
        if (is_half(shape_.type)) copies_.round(at.band, 0, y);
      }
    }
  }

  /// The sums are [window, output], and each line of the window has a product of its own.
  void weight_gradient(Range samples, const Buffers& at, void* result) const {
    Product product{.m = sample_.window_line(),
                    .n = outputs_,
                    .k = width_,
                    .a_row = 1,
                    .a_column = sample_.window_step(),
                    .b_row = outputs_,
                    .c_row = outputs_};
    for (int64_t sample = samples.begin; sample < samples.end; ++sample) {
      sample_.for_each_plane(x_of(sample), shape_.type, at.sample, copies_.copy);
      for (int64_t band = 0; band * band_ < lines(); ++band, product.adds = true) {
        const Range some = block_of(band, band_, lines());
        product.b = in_fp32(y_of(sample, some), at.band);
        product.runs = some.size();
        product.run_starts = &output_lines_[some.begin];
        product.c = at.filter;
        for (const int64_t start : window_lines_) {
          product.a = at.sample + start;
          toolkit_.products->multiply(product);
          product.c += product.m * outputs_;
        }
      }
    }
    float* turned = at.filter + filter_floats();
    toolkit_.products->fp32.transpose({at.filter, outputs_, window_, outputs_}, turned,
                                      padded_window_);
    toolkit_.for_type(filters_.type())
        .round(turned, padded_window_, {result, window_, outputs_, window_});
  }

  void data_gradient(Range samples, const Buffers& at) const {
    copies_.copy(filter(), at.filter, padded_window_);
    Product product{.n = padded_window_,
                    .k = outputs_,
                    .a_row = outputs_,
                    .a_column = 1,
                    .b = at.filter,
                    .b_row = padded_window_,
                    .c = at.windows,
                    .c_row = padded_window_};
    for (int64_t sample = samples.begin; sample < samples.end; ++sample) {
      for (int64_t band = 0; band * band_ < lines(); ++band) {
        const Range some = block_of(band, band_, lines());
        product.m = some.size() * width_;
        product.a = in_fp32(y_of(sample, some), at.band);
        toolkit_.products->multiply(product);
        for (int64_t i = 0; i < some.size(); ++i) {
          add_windows(at.windows + i * width_ * padded_window_,
                      at.sample + output_lines_[some.begin + i]);
        }
      }
      sample_.for_each_plane(x_of(sample), shape_.type, at.sample,
                             [&](const MatrixPart& x, float* padded, int64_t line) {
                               copies_.round(padded, line, x);
                             });
      std::fill_n(at.sample, sample_.floats(), 0.0F);
    }
  }

  /// Those of one line of outputs. Neighbours overlap, and a load that overlaps a recent store must
  /// wait for it, so windows that lie apart go first.
  void add_windows(const float* windows, float* sample) const {
    const int64_t length = sample_.window_line();
    const int64_t step = sample_.window_step();
    const int64_t apart = ceil_div(length, step);
    for (int64_t first = 0; first < apart; ++first) {
      const float* line = windows;
      for (const int64_t start : window_lines_) {
        for (int64_t position = first; position < width_; position += apart) {
          const float* from = line + position * padded_window_;
          float* to = sample + start + position * step;
#pragma omp simd
          for (int64_t i = 0; i < length; ++i) to[i] += from[i];
        }
        line += length;
      }
    }
  }

  ConvCommand command_;
  const ConvShape& shape_;
  const Toolkit& toolkit_;
  const StorageKernels& copies_;
  PaddedSample sample_;
  std::vector<int64_t> window_lines_;
  std::vector<int64_t> output_lines_;
  int64_t width_;  // of y
  int64_t outputs_;
  int64_t window_;  // floats
  int64_t padded_window_;
  int64_t band_;  // lines of y
  PartialFilters filters_;
};

}  // namespace

bool has_few_channels(const ConvShape& shape) {
  constexpr int64_t most_floats = 1 << 20;  // in a thread's own memory
  const auto is_plain = [](const WindowAxis& axis) {
    return axis.dilation == 1 && axis.padding <= 2 * axis.kernel;
  };
  const int64_t window = shape.taps() * shape.in_channels;
  return shape.in_channels < product_lanes && shape.out_channels % product_lanes == 0 &&
         shape.groups == 1 && std::ranges::all_of(shape.axes, is_plain) &&
         shape.axes.back().output >= 4 && PaddedSample(shape).floats() <= most_floats &&
         (window + shape.axes.back().output) * (window + shape.out_channels) <= most_floats;
}

void add_few_channel_stages(const ConvCommand& command, Toolkit& toolkit, Stages& stages) {
  const auto pass = std::make_shared<const FewChannelPass>(command, toolkit);
  stages.push_back(stage_of(pass));
  if (command.pass == ConvPass::weight_gradient) pass->filters().add_summing_stage(stages);
}

}  // namespace convoy::cpu
