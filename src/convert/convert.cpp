#include "convoy/convert/convert.h"

#include <cstring>
#include <future>
#include <span>

#include "convoy/base/error.h"
#include "convoy/base/progress.h"
#include "convoy/data/dataset_writer.h"
#include "parallel.h"
#include "survey.h"

namespace convoy {
namespace {

constexpr int64_t max_size = 10'000;
static_assert(max_size * max_size <= max_image_pixels);
constexpr int64_t max_threads = 1024;
constexpr int64_t batch_bytes_per_thread = 4 << 20;
constexpr int64_t batch_rows_per_thread = 256;

void check_options(const ConvertOptions& options) {
  if (options.size < 0 || options.size > max_size) {
    throw InputError(cat("--size must be from 1 to ", max_size, ", but is ", options.size));
  }
  if (options.channels != 0 && options.channels != 1 && options.channels != 3) {
    throw InputError(cat("--channels must be 1 (grey) or 3 (colour), but is ", options.channels));
  }
  if (options.threads < 1 || options.threads > max_threads) {
    throw InputError(
        cat("--threads must be from 1 to ", max_threads, ", but is ", options.threads));
  }
}

void check_output(const ConvertOptions& options) {
  std::error_code unreachable;
  const auto status = std::filesystem::status(options.output, unreachable);
  const bool exists = std::filesystem::exists(status);
  if (!options.output.has_filename() || (exists && !std::filesystem::is_regular_file(status))) {
    throw InputError(
        cat("the output '", options.output, "' is not a file; name one, as in data.h5"));
  }
  if (exists && !options.force) {
    throw InputError(cat(options.output, " already exists; give --force to replace it"));
  }
}

Tree preprocessing_of(const Catalogue& catalogue, const ConvertOptions& options) {
  Tree steps = Tree::table({{"source", catalogue.kind}});
  if (options.size > 0) {
    steps.set("size", options.size);
    steps.set("resize", "centre crop, antialiased bilinear");
  }
  if (options.channels > 0) steps.set("channels", options.channels);
  return steps;
}

SplitHeader header_of(const SourceSplit& split, std::span<const int64_t> kept,
                      const ImageFormat& format) {
  SplitHeader header{.name = split.name,
                     .rows = std::ssize(kept),
                     .image_shape = format.shape(),
                     .pixel_type = format.type};
  for (const int64_t row : kept) {
    if (!split.labels.empty()) header.labels.push_back(split.labels[row]);
    if (!split.names.empty()) header.names.push_back(split.names[row]);
  }
  return header;
}

/// The second pass: decodes a batch of rows in parallel while the one before it is written.
class Transfer {
 public:
  Transfer(Source& source, const Survey& survey, const ConvertOptions& options)
      : source_(source),
        survey_(survey),
        options_(options),
        progress_("converting", total_rows(source.catalogue())) {}

  void write_split(size_t index, DatasetWriter& writer) {
    const SourceSplit& split = source_.catalogue().splits[index];
    std::span<const int64_t> remaining = survey_.kept[index];
    int64_t written = 0;
    const int64_t batch = batch_rows(split);
    std::future<void> writing;
    for (int64_t first = 0; first < split.rows; first += batch) {
      const Range rows{first, std::min(split.rows, first + batch)};
      source_.fetch(index, rows);
      const auto count = std::ranges::lower_bound(remaining, rows.end) - remaining.begin();
      std::vector<std::byte> images = decode_rows(index, remaining.first(count));
      remaining = remaining.subspan(count);
      if (writing.valid()) writing.get();
      if (count == 0) continue;
      writing =
          std::async(std::launch::async, [&writer, index, written, ready = std::move(images)] {
            writer.write(index, written, ready);
          });
      written += count;
      progress_.update(done_ + rows.end);
    }
    if (writing.valid()) writing.get();
    done_ += split.rows;
  }

 private:
  int64_t batch_rows(const SourceSplit& split) const {
    const int64_t row_bytes =
        std::max(survey_.format.bytes(), split.format ? split.format->bytes() : 0);
    return options_.threads *
           std::clamp<int64_t>(batch_bytes_per_thread / row_bytes, 1, batch_rows_per_thread);
  }

  std::vector<std::byte> decode_rows(size_t index, std::span<const int64_t> rows) const {
    const int64_t row_bytes = survey_.format.bytes();
    std::vector<std::byte> images(rows.size() * row_bytes);
    std::vector<std::string> failures(rows.size());
    parallel_for({0, std::ssize(rows)}, options_.threads, [&](int64_t i) {
      try {
        std::memcpy(&images[i * row_bytes], decode_row(index, rows[i]).bytes.data(), row_bytes);
      } catch (const InputError& error) {
        failures[i] = error.what();
      }
    });
    for (size_t i = 0; i < rows.size(); ++i) {
      if (failures[i].empty()) continue;
      refuse_image(source_.catalogue().splits[index], rows[i], failures[i], options_);
    }
    return images;
  }

  Image decode_row(size_t index, int64_t row) const {
    Image image = source_.decode(index, row, options_.size);
    const ImageFormat& target = survey_.format;
    const bool same_size =
        image.format.height == target.height && image.format.width == target.width;
    if ((options_.size == 0 && !same_size) || size_of(image.format.type) > size_of(target.type)) {
      throw InputError("its size or depth is no longer the one that was found");
    }
    return fit_to(std::move(image), target);
  }

  Source& source_;
  const Survey& survey_;
  const ConvertOptions& options_;
  ProgressBar progress_;
  int64_t done_ = 0;
};

}  // namespace

ConvertResult convert(const ConvertOptions& options) {
  check_options(options);
  check_output(options);
  const std::unique_ptr<Source> source = open_source(options.source);
  const Catalogue& catalogue = source->catalogue();
  const Survey survey = survey_source(*source, options);
  DatasetHeader header{.classes = catalogue.classes,
                       .preprocessing = preprocessing_of(catalogue, options)};
  for (size_t index = 0; index < catalogue.splits.size(); ++index) {
    header.splits.push_back(header_of(catalogue.splits[index], survey.kept[index], survey.format));
  }
  DatasetWriter writer(options.output, std::move(header));
  Transfer transfer(*source, survey, options);
  for (size_t index = 0; index < catalogue.splits.size(); ++index) {
    transfer.write_split(index, writer);
  }
  check_output(options);  // Another job may have made it meanwhile.
  writer.publish();
  return {survey.skipped};
}

}  // namespace convoy
