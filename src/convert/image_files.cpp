#include "convoy/convert/image_files.h"

#include <cstring>
#include <mutex>
#include <set>

#include <fmt/ranges.h>
#include "convoy/base/error_context.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/log.h"
#include "convoy/io/image/alpha.h"
#include "convoy/io/image/codec.h"
#include "convoy/io/image/npy.h"
#include "convoy/io/image/resize.h"
#include "convoy/io/text/utf8.h"
#include "parallel.h"
#include "preprocess.h"
#include "survey.h"

namespace convoy {
namespace {

std::string describe_format(const ImageFormat& format) {
  return fmt::format("{} {}", format_shape(format.shape()), name_of(format.type));
}

/// With a size and channels even where the dataset's sources needed none.
Preprocessing steps_towards(Preprocessing steps, const ImageFormat& format) {
  if (steps.size.empty()) steps.size = format.extents();
  if (format.channels == 1) steps.channels = 1;
  return steps;
}

class ImageFiles final : public Dataset {
 public:
  ImageFiles(std::vector<Path> files, const ImageFileOptions& options)
      : options_(options),
        info_(options.like),
        format_(format_of_shape(info_.image_shape, info_.pixel_type)),
        steps_(read_preprocessing_record(options.preprocessing)) {
    if (options.legacy_decoding) steps_.alpha = "drop";
    decoding_ = {.size = steps_.size.empty() ? 0 : std::ranges::max(steps_.size),
                 .legacy_tiff = options.legacy_decoding || is_legacy_record(options.preprocessing)};
    if (options.preprocessing.has("value_range") && steps_.window.empty() && !steps_.z_score) {
      trained_range_ = transformed(options.preprocessing.at("value_range").items(), &Tree::real);
    }
    info_.name = "the input files";
    if (!options.layout.empty()) array_.emplace(files.at(0), options.layout);
    info_.rows = array_ ? array_->count() : std::ssize(files);
    info_.files = std::move(files);
    info_.has_labels = false;
  }

  const DatasetInfo& info() const override { return info_; }
  void limit_labels(int64_t /*count*/) override {}

  /// `out` must have all fields, since the label tells which files were skipped.
  void read(Range rows, RowBuffer& out, int64_t first) override {
    std::vector<std::string> problems(rows.size());
    std::vector<const char*> caveats(rows.size());
    if (auto* words = out.find<int32_t>(field::captions, first)) {
      std::fill_n(words, rows.size() * element_count(info_.extra.shape), -1);
    }
    parallel_for({0, rows.size()}, options_.threads, [&](int64_t i) {
      std::byte* row = out.find(field::image, first + i);
      try {
        const Image image = prepared(rows.begin + i);
        caveats[i] = image.caveat;
        std::memcpy(row, image.bytes.data(), image.bytes.size());
      } catch (const InputError& error) {
        std::memset(row, 0, info_.image_bytes());
        problems[i] = fmt::format("{}: {}", name_of_row(rows.begin + i), error.what());
      }
    });
    forget_resizing_filters();
    for (int64_t i = 0; i < rows.size(); ++i) {
      *out.find<int32_t>(field::label, first + i) = problems[i].empty() ? 0 : -1;
      if (caveats[i] != nullptr) warn_once(caveats[i], name_of_row(rows.begin + i));
      if (problems[i].empty()) continue;
      if (!options_.skip_bad)
        throw InputError("cannot use {}. --skip-bad goes on without such files", problems[i]);
      log_warning("skipped {}", problems[i]);
    }
  }

 private:
  std::string name_of_row(int64_t row) const {
    return array_ ? fmt::format("row {} of {}", row, info_.files[0]) : info_.files[row].string();
  }

  Image decoded(int64_t row) const {
    if (array_) return array_->read(row);
    return decode_image(read_image_file(*open_stream(info_.files[row])), decoding_);
  }

  Image prepared(int64_t row) {
    Image image = without_alpha(decoded(row), steps_.alpha);
    const ImageFormat found = image.format;
    if (found.is_volume() != format_.is_volume()) refuse(found);
    if (found.channels != format_.channels && found.channels * format_.channels != 3) refuse(found);
    if (trained_range_.size() == 2) match_training_scale(image, trained_range_);
    const bool has_other_size =
        steps_.size.empty() && steps_.spacing.empty() && found.extents() != format_.extents();
    const bool loses_colour = steps_.channels == 0 && found.channels == 3 && format_.channels == 1;
    const bool is_unlike = has_other_size || loses_colour;
    if (is_unlike) warn_of_fitting(name_of_row(row), found);
    image = preprocessed(std::move(image), is_unlike ? steps_towards(steps_, format_) : steps_);
    if (!can_hold(format_, image.format)) refuse(image.format);
    const bool is_scaled_to_unit = format_.type == DType::f32 && image.format.type != DType::f32;
    if (is_scaled_to_unit && trained_range_.empty()) require_unit_range(found);
    return with_channels(widened(std::move(image), format_.type), format_.channels);
  }

  [[noreturn]] void refuse(const ImageFormat& found) const {
    throw InputError("it holds {}, but the model takes {}; save it like the training data",
                     describe_format(found), describe_format(format_));
  }

  void require_unit_range(const ImageFormat& found) {
    std::call_once(has_asked_range_, [&] { has_unit_range_ = options_.has_unit_range(); });
    if (has_unit_range_) return;
    throw InputError(
        "it holds {}, which would be scaled to 0..1, but the model was trained on float32 values "
        "of another range; save it as float32 in that range, in a .npy or TIFF file",
        name_of(found.type));
  }

  /// Leaves out the advice after a semicolon, which is about `convert`.
  void warn_once(std::string_view caveat, const std::string& file) {
    if (!given_caveats_.insert(caveat).second) return;
    log_warning("{}, starting with {}", caveat.substr(0, caveat.find(';')), file);
  }

  void warn_of_fitting(const std::string& file, const ImageFormat& found) {
    std::call_once(has_warned_, [&] {
      log_warning(
          "{} is {}, and the training data was {}. Files that differ are scaled and {} to that "
          "size{}",
          file, format_shape(found.shape()), format_shape(format_.shape()),
          format_.is_volume() ? "padded" : "cropped",
          format_.channels == 1 ? ", and made grey" : "");
    });
  }

  ImageFileOptions options_;
  DatasetInfo info_;
  std::optional<NpyImages> array_;
  ImageFormat format_;
  Preprocessing steps_;
  DecodeOptions decoding_;
  std::vector<double> trained_range_;  // empty unless the dataset held reals as they came
  std::set<std::string_view> given_caveats_;
  std::once_flag has_warned_;
  std::once_flag has_asked_range_;
  bool has_unit_range_ = true;
};

}  // namespace

std::unique_ptr<Dataset> open_image_files(std::vector<Path> files,
                                          const ImageFileOptions& options) {
  return std::make_unique<ImageFiles>(std::move(files), options);
}

std::vector<std::string> read_class_names(const Path& file, const std::string& encoding) {
  check_encoding(encoding);
  const std::string bytes = read_file(file, input_limit::list_file_bytes);
  std::vector<std::string> names;
  const std::string text = while_reading(file, [&] { return decoded_text(bytes, encoding); });
  for (const std::string& line : split(text, '\n')) names.emplace_back(trim(line));
  while (!names.empty() && names.back().empty()) names.pop_back();
  return names;
}

std::string conversion_flags(const DatasetInfo& like, const Tree& preprocessing) {
  const ImageFormat format = format_of_shape(like.image_shape, like.pixel_type);
  const Preprocessing steps = steps_towards(read_preprocessing_record(preprocessing), format);
  std::string flags = fmt::format("--size {}", format_shape(steps.size));
  if (!steps.fit.empty()) flags += fmt::format(" --fit {}", steps.fit);
  if (format.channels == 1 || format.channels == 3)
    flags += fmt::format(" --channels {}", format.channels);
  if (steps.alpha != Preprocessing().alpha) flags += fmt::format(" --alpha {}", steps.alpha);
  if (!steps.spacing.empty()) flags += fmt::format(" --spacing {}", fmt::join(steps.spacing, "x"));
  if (!steps.window.empty()) flags += fmt::format(" --window={}", fmt::join(steps.window, ":"));
  return steps.z_score ? flags + " --z-score" : flags;
}

}  // namespace convoy
