// A dataset's rows and format are fixed before its first pixel is written, but only decoding tells
// them for sure. So they are guessed from the first items. Should a later one prove the guess
// wrong, that pass only goes on to look at the rest, and a second one writes.
#include "transfer.h"

#include <cstring>
#include <functional>
#include <mutex>

#include "arrangement.h"
#include "convoy/base/error.h"
#include "convoy/base/log.h"
#include "convoy/base/progress.h"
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
      turn.unlock();
      keep(slot,
           item.reader->decode(item.position, fetched, size.empty() ? 0 : std::ranges::max(size)));
    } catch (const InputError& error) {
      finding.damage = error.what();
    } catch (const std::bad_alloc&) {
      finding.error = std::make_exception_ptr(
          Error(cat("out of RAM for ", item.name(), "; ask for more memory, or lower --threads"),
                ExitStatus::does_not_fit));
      has_failed_ = true;
    } catch (...) {
      finding.error = std::current_exception();
      has_failed_ = true;
    }
  }

  void keep(size_t slot, Image image) {
    Finding& finding = batch_.findings[slot];
    try {
      image = preprocessed(std::move(image), options_.preprocessing);
    } catch (const InputError& error) {  // The options are at fault, so this is not to be skipped.
      throw Error(
          cat("cannot convert ", catalogue_.items[batch_.items[slot]].name(), ": ", error.what()),
          ExitStatus::bad_input);
    }
    finding.caveat = image.caveat;
    finding.format = image.format;
    finding.spacing = image.spacing;
    if (!format_ || !can_hold(*format_, image.format)) return;
    image = with_channels(widened(std::move(image), format_->type), format_->channels);
    std::memcpy(&batch_.rows[slot * image.bytes.size()], image.bytes.data(), image.bytes.size());
    if (options_.compress) batch_.packed[slot] = deflated(image.bytes, deflate_level);
  }

  const Catalogue& catalogue_;
  const ConvertOptions& options_;
  std::optional<ImageFormat> format_;
  Batch batch_;
  std::mutex fetching_;
  size_t next_slot_ = 0;
  std::atomic<bool> has_failed_ = false;
};

std::vector<size_t> remaining_items(const Catalogue& catalogue) {
  std::vector<size_t> items;
  for (size_t item = 0; item < catalogue.items.size(); ++item) {
    if (!catalogue.items[item].is_left_out) items.push_back(item);
  }
  return items;
}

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
  const std::vector<size_t> items = remaining_items(catalogue);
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
                 packed.empty() ? packed : packed.subspan(first, count));
  }
}

/// Writes each batch while the next is decoded. Returns false if the survey found it all void.
bool write_items(const Catalogue& catalogue, const ConvertOptions& options,
                 const std::vector<Place>& places, Survey& survey, DatasetWriter& writer) {
  const ImageFormat format = survey.format().value();
  const std::vector<size_t> items = remaining_items(catalogue);
  const size_t most = options.threads * std::clamp<int64_t>(batch_bytes_per_thread / format.bytes(),
                                                            1, batch_rows_per_thread);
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

DatasetHeader completed(DatasetHeader header, const ImageFormat& format,
                        const ConvertOptions& options, const Tree& record) {
  for (SplitHeader& split : header.splits) {
    split.image_shape = format.shape();
    split.pixel_type = format.type;
  }
  header.preprocessing = record;
  header.preprocessing.merge(describe_preprocessing(options.preprocessing, format));
  header.deflated = options.compress;
  header.max_shard_bytes = options.max_shard_bytes;
  return header;
}

}  // namespace

std::unique_ptr<DatasetWriter> transfer(Catalogue& catalogue, const ConvertOptions& options,
                                        const Tree& record) {
  Survey survey(catalogue, options.skip_bad);
  survey_first_items(catalogue, options, survey);
  while (true) {
    Arrangement arrangement = arrange(catalogue, options.partition);
    auto writer = std::make_unique<DatasetWriter>(
        options.output,
        completed(std::move(arrangement.header), survey.format().value(), options, record));
    if (write_items(catalogue, options, arrangement.places, survey, *writer)) {
      survey.log_warnings();
      for (const std::string& warning : arrangement.warnings) log_warning(warning);
      return writer;
    }
    log_info(
        "converting again from the start, since some images were skipped, or have more channels or"
        " bits than the first");
  }
}

}  // namespace convoy
