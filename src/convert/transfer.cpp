// A dataset's rows and format are fixed before its first pixel is written, but only decoding tells
// them for sure. So they are guessed from the first items. Should a later one prove the guess
// wrong, that pass only goes on to look at the rest, and a second one writes. The same happens
// where identical images turn up, and must be kept in one split.
#include "transfer.h"

#include <cstring>
#include <mutex>

#include "arrangement.h"
#include "carrying.h"
#include "convoy/base/error.h"
#include "convoy/base/hash.h"
#include "convoy/base/log.h"
#include "convoy/base/progress.h"
#include "convoy/io/hdf5/h5.h"
#include "convoy/io/image/alpha.h"
#include "parallel.h"
#include "preprocess.h"
#include "survey.h"

namespace convoy {
namespace {

constexpr size_t items_to_guess_from = 32;
constexpr int64_t batch_bytes_per_thread = 4 << 20;
constexpr int64_t batch_rows_per_thread = 256;

/// Items that are decoded together. The rows are of use only for findings that fit the format.
struct Batch {
  std::span<const size_t> items;
  std::vector<Finding> findings;
  std::vector<std::byte> rows;
  std::vector<std::string> packed;  ///< Each row deflated, if that is asked.
  std::vector<ArrayValues> values;
};

class BatchDecoder {
 public:
  /// Without a `format`, it keeps no pixels.
  BatchDecoder(const Catalogue& catalogue, const ConvertOptions& options,
               const std::optional<ImageFormat>& format, std::span<const size_t> items)
      : catalogue_(catalogue), options_(options), format_(format), batch_{.items = items} {
    batch_.findings.resize(items.size());
    if (format_) batch_.rows.resize(items.size() * format_->bytes());
    if (options.compress) batch_.packed.resize(items.size());
    batch_.values.resize(items.size());
  }

  Batch run() && {
    parallel_for({0, std::ssize(batch_.items)}, options_.threads, [&](int64_t) { convert_next(); });
    return std::move(batch_);
  }

 private:
  /// Threads take turns to fetch, which keeps the items' order, and decode side by side.
  void convert_next() {
    std::unique_lock turn(fetching_);
    if (has_failed_) return;  // The survey stops at that item.
    const size_t slot = next_slot_++;
    const Item& item = catalogue_.items[batch_.items[slot]];
    Finding& finding = batch_.findings[slot];
    const Shape& size = options_.preprocessing.size;
    try {
      const std::string fetched = item.reader->fetch(item.position);
      if (format_) batch_.values[slot] = read_arrays(item);
      turn.unlock();
      keep(slot,
           item.reader->decode(item.position, fetched, size.empty() ? 0 : std::ranges::max(size)));
    } catch (const InputError& error) {
      finding.damage = error.what();
    } catch (const std::bad_alloc&) {
      finding.error = std::make_exception_ptr(out_of_memory_for(item));
      has_failed_ = true;
    } catch (...) {
      finding.error = std::current_exception();
      has_failed_ = true;
    }
  }

  /// A failure is the file's, and no reason to skip the image.
  static ArrayValues read_arrays(const Item& item) {
    try {
      return transformed(item.reader->arrays,
                         [&](const auto& array) { return array->read(item.position); });
    } catch (const InputError& error) {
      throw Error(error.what(), ExitStatus::bad_input);
    }
  }

  void keep(size_t slot, Image image) {
    Finding& finding = batch_.findings[slot];
    finding.had_transparency = has_transparency(image);
    try {
      image = without_alpha(std::move(image), options_.preprocessing.alpha);
      finding.values = value_range_of(image);
      image = preprocessed(std::move(image), options_.preprocessing);
    } catch (const InputError& error) {  // The options are at fault, so this is not to be skipped.
      throw Error(ExitStatus::bad_input, "cannot convert {}: {}",
                  catalogue_.items[batch_.items[slot]].name(), error.what());
    }
    finding.caveat = image.caveat;
    finding.format = image.format;
    finding.spacing = image.spacing;
    if (!format_ || !can_hold(*format_, image.format)) return;
    image = with_channels(widened(std::move(image), format_->type), format_->channels);
    std::memcpy(&batch_.rows[slot * image.bytes.size()], image.bytes.data(), image.bytes.size());
    finding.hash = hash64(
        0, std::string_view(reinterpret_cast<const char*>(image.bytes.data()), image.bytes.size()));
    if (options_.compress) batch_.packed[slot] = deflated(image.bytes, h5::deflate_level);
  }

  const Catalogue& catalogue_;
  const ConvertOptions& options_;
  std::optional<ImageFormat> format_;
  Batch batch_;
  std::mutex fetching_;
  size_t next_slot_ = 0;
  std::atomic<bool> has_failed_ = false;
};

std::span<const size_t> items_from(const std::vector<size_t>& items, size_t first, size_t most) {
  return std::span(items).subspan(first, std::min(most, items.size() - first));
}

/// Returns whether nothing in it came as a surprise.
bool add_to_survey(const Batch& batch, Survey& survey) {
  bool is_as_expected = true;
  for (size_t slot = 0; slot < batch.items.size(); ++slot) {
    is_as_expected = survey.add(batch.items[slot], batch.findings[slot]) && is_as_expected;
  }
  return is_as_expected;
}

void survey_first_items(const Catalogue& catalogue, const ConvertOptions& options, Survey& survey) {
  const std::vector<size_t> items = catalogue.remaining_items();
  for (size_t first = 0; first < items.size() && !survey.format(); first += items_to_guess_from) {
    const std::span<const size_t> some = items_from(items, first, items_to_guess_from);
    add_to_survey(BatchDecoder(catalogue, options, std::nullopt, some).run(), survey);
  }
}

/// Neighbouring rows go in one call.
void write_batch(const Batch& batch, const std::vector<Place>& places, DatasetWriter& writer) {
  const size_t row_bytes = batch.rows.size() / batch.items.size();
  for (size_t first = 0, count = 0; first < batch.items.size(); first += count) {
    const Place start = places[batch.items[first]];
    for (count = 1; first + count < batch.items.size(); ++count) {
      const Place next = places[batch.items[first + count]];
      if (next.split != start.split || std::cmp_not_equal(next.row - start.row, count)) break;
    }
    const std::span<const std::string> packed = batch.packed;
    writer.write(start.split, start.row,
                 std::span(batch.rows).subspan(first * row_bytes, count * row_bytes),
                 packed.empty() ? packed : packed.subspan(first, count),
                 std::span(batch.values).subspan(first, count));
  }
}

/// What a row has beside its pixels.
int64_t most_array_bytes(const Catalogue& catalogue) {
  int64_t most = 0;
  for (const auto& reader : catalogue.readers) {
    int64_t bytes = 0;
    for (const auto& array : reader->arrays) bytes += array->format.row_bytes;
    most = std::max(most, bytes);
  }
  return most;
}

/// Writes each batch while the next is decoded. Returns false if the survey found it all void.
bool write_items(const Catalogue& catalogue, const ConvertOptions& options,
                 const std::vector<Place>& places, Survey& survey, DatasetWriter& writer) {
  const ImageFormat format = survey.format().value();
  const std::vector<size_t> items = catalogue.remaining_items();
  const int64_t row_bytes = format.bytes() + most_array_bytes(catalogue);
  const size_t most = options.threads * std::clamp<int64_t>(batch_bytes_per_thread / row_bytes, 1,
                                                            batch_rows_per_thread);
  ProgressBar progress("converting", std::ssize(items));
  std::future<void> writing;
  bool is_valid = true;
  for (size_t first = 0; first < items.size(); first += most) {
    Batch batch = BatchDecoder(catalogue, options, format, items_from(items, first, most)).run();
    is_valid = add_to_survey(batch, survey) && is_valid;
    progress.update(static_cast<int64_t>(first + batch.items.size()));
    if (writing.valid()) writing.get();
    if (!is_valid) continue;
    writing = std::async(std::launch::async, [&places, &writer, ready = std::move(batch)] {
      write_batch(ready, places, writer);
    });
  }
  if (writing.valid()) writing.get();
  return is_valid;
}

/// With the steps of the conversion that made the source, if one did.
Tree record_of_steps(const Catalogue& catalogue, const Preprocessing& steps,
                     const ImageFormat& format) {
  if (!catalogue.features.empty())
    return Tree::table({{features_key, to_tree(catalogue.features)}});
  if (!catalogue.numbers_shape().empty()) return Tree::table();
  Tree record = describe_preprocessing(steps, format);
  if (catalogue.earlier_preprocessing.is(Tree::Kind::null)) return record;
  record.erase("alpha");  // The source has none left.
  Tree all =
      describe_preprocessing(read_preprocessing_record(catalogue.earlier_preprocessing), format);
  all.merge(record);
  return all;
}

DatasetHeader completed(DatasetHeader header, const Catalogue& catalogue, const ImageFormat& format,
                        const ConvertOptions& options, const Tree& record) {
  for (SplitHeader& split : header.splits) {
    split.image_shape =
        catalogue.numbers_shape().empty() ? format.shape() : catalogue.numbers_shape();
    split.pixel_type = format.type;
  }
  header.arrays = catalogue.whole_arrays;
  header.preprocessing = record;
  header.preprocessing.merge(record_of_steps(catalogue, options.preprocessing, format));
  header.deflated = options.compress;
  header.max_shard_bytes = options.max_shard_bytes;
  return header;
}

/// Integers of only 0 and 1 would be divided by 255 in training, so they get --window 0:1.
Preprocessing steps_for(Preprocessing steps, const ValueRanges& values) {
  if (steps.window.empty() && !steps.z_score && values.are_zeros_and_ones()) steps.window = {0, 1};
  return steps;
}

class Transfer {
 public:
  Transfer(Catalogue& catalogue, const ConvertOptions& options)
      : catalogue_(catalogue),
        asked_(options.preprocessing),
        options_(options),
        survey_(catalogue, options.skip_bad) {
    survey_first_items(catalogue_, options_, survey_);
  }

  /// Null where what the pass has found calls for another.
  std::unique_ptr<DatasetWriter> try_pass(const Tree& record) {
    follow_value_range();
    Arrangement arrangement = arrange(catalogue_, options_.partition);
    const ImageFormat format = survey_.format().value();
    if (has_pixels()) require_aligned_masks(catalogue_, format);
    auto writer = std::make_unique<DatasetWriter>(
        options_.output,
        completed(std::move(arrangement.header), catalogue_, format, options_, record));
    const bool is_valid = write_items(catalogue_, options_, arrangement.places, survey_, *writer);
    if (has_pixels() && !asked_.z_score)
      survey_.values().require_one_scale(survey_.format().value().type);
    const bool knows_duplicates = survey_.format() == format && has_right_window();
    const bool must_move =
        knows_duplicates && survey_.twins_change(arrangement, options_.partition);
    if (is_valid && !must_move) {
      if (survey_.has_met_transparency() ||
          catalogue_.earlier_preprocessing.has("had_transparency")) {
        writer->add_to_record("had_transparency", true);
      }
      // Reals have no scale of their own, so `predict` needs this to judge other files.
      if (has_pixels() && format.type == DType::f32 && options_.preprocessing.window.empty() &&
          !asked_.z_score) {
        writer->add_to_record("value_range", Tree::list_of(survey_.values().bounds(format.type)));
      }
      report(arrangement);
      return writer;
    }
    log_info("converting again from the start, {}",
             is_valid ? "to keep identical images in one split"
                      : "since some images were skipped, or have more channels, bits or values"
                        " than the first");
    return nullptr;
  }

 private:
  bool has_pixels() const { return catalogue_.numbers_shape().empty(); }

  bool has_right_window() const {
    return steps_for(asked_, survey_.values()).window == options_.preprocessing.window;
  }

  void follow_value_range() {
    while (!has_right_window()) {
      options_.preprocessing = steps_for(asked_, survey_.values());
      survey_.forget_format();
      survey_first_items(catalogue_, options_, survey_);
    }
  }

  void report(const Arrangement& arrangement) const {
    if (options_.preprocessing.window != asked_.window) {
      log_info("all values are 0 or 1, so they are stored as float32, as with --window 0:1");
    }
    survey_.report(arrangement);
  }

  Catalogue& catalogue_;
  Preprocessing asked_;
  ConvertOptions options_;  // with the steps that the values call for
  Survey survey_;
};

}  // namespace

std::unique_ptr<DatasetWriter> transfer(Catalogue& catalogue, const ConvertOptions& options,
                                        const Tree& record) {
  Transfer passes(catalogue, options);
  while (true) {
    if (std::unique_ptr<DatasetWriter> writer = passes.try_pass(record)) return writer;
  }
}

}  // namespace convoy
