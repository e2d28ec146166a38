#include "survey.h"

#include <numeric>

#include "convoy/base/error.h"
#include "convoy/base/progress.h"
#include "parallel.h"

namespace convoy {
namespace {

constexpr int64_t rows_per_thread = 256;

struct Finding {
  ImageFormat format;
  std::string failure;  ///< Empty for a good image.
};

class Surveyor {
 public:
  Surveyor(Source& source, const ConvertOptions& options)
      : source_(source), options_(options), progress_("checking", total_rows(source.catalogue())) {}

  Survey run() {
    for (size_t index = 0; index < source_.catalogue().splits.size(); ++index) add_split(index);
    if (options_.size > 0) survey_.format.height = survey_.format.width = options_.size;
    if (options_.channels > 0) survey_.format.channels = options_.channels;
    return std::move(survey_);
  }

 private:
  void add_split(size_t index) {
    const SourceSplit& split = source_.catalogue().splits[index];
    std::vector<int64_t>& kept = survey_.kept.emplace_back();
    if (split.format) {
      add_format(*split.format, split, 0);
      kept.resize(split.rows);
      std::iota(kept.begin(), kept.end(), 0);
      return;
    }
    const int64_t batch = rows_per_thread * options_.threads;
    for (int64_t first = 0; first < split.rows; first += batch) {
      add_rows(index, {first, std::min(split.rows, first + batch)});
    }
    if (kept.empty()) {
      throw InputError(cat("the split ", split.name, " has no good image; the last was ",
                           survey_.skipped.back()));
    }
  }

  /// Findings are taken in row order, so that threads cannot change which error is reported.
  void add_rows(size_t index, Range rows) {
    const SourceSplit& split = source_.catalogue().splits[index];
    std::vector<Finding> findings(rows.size());
    source_.fetch(index, rows);
    parallel_for(rows, options_.threads,
                 [&](int64_t row) { findings[row - rows.begin] = examine(index, row); });
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const Finding& finding = findings[row - rows.begin];
      if (finding.failure.empty()) {
        add_format(finding.format, split, row);
        survey_.kept.back().push_back(row);
      } else if (options_.skip_bad) {
        survey_.skipped.push_back(cat(row_name(split, row), ": ", finding.failure));
      } else {
        refuse_image(split, row, finding.failure, options_);
      }
    }
    done_ += rows.size();
    progress_.update(done_);
  }

  Finding examine(size_t index, int64_t row) const {
    try {
      const ImageFormat format = source_.probe(index, row);
      // At the smallest size, which still passes through all of the file's data.
      if (options_.skip_bad) source_.decode(index, row, 1);
      return {.format = format};
    } catch (const InputError& error) {
      return {.failure = error.what()};
    }
  }

  void add_format(const ImageFormat& format, const SourceSplit& split, int64_t row) {
    ImageFormat& common = survey_.format;
    if (first_name_.empty()) {
      first_name_ = row_name(split, row);
      common = format;
    }
    if (options_.size == 0 && (format.height != common.height || format.width != common.width)) {
      throw InputError(cat("the images differ in size (height x width): ", first_name_, " is ",
                           common.height, 'x', common.width, ", but ", row_name(split, row), " is ",
                           format.height, 'x', format.width,
                           "; give --size N to scale and crop them all to NxN"));
    }
    common.channels = std::max(common.channels, format.channels);
    if (format.type == DType::u16) common.type = DType::u16;
  }

  Source& source_;
  const ConvertOptions& options_;
  ProgressBar progress_;
  int64_t done_ = 0;
  std::string first_name_;
  Survey survey_;
};

}  // namespace

Survey survey_source(Source& source, const ConvertOptions& options) {
  return Surveyor(source, options).run();
}

std::string row_name(const SourceSplit& split, int64_t row) {
  return split.names.empty() ? cat("row ", row, " of ", split.name) : split.names[row];
}

void refuse_image(const SourceSplit& split, int64_t row, const std::string& cause,
                  const ConvertOptions& options) {
  throw InputError(cat("cannot convert ", row_name(split, row), " in ", options.source, ": ", cause,
                       options.skip_bad ? "; it changed while it was being converted"
                                        : "; replace or remove it, or give --skip-bad"));
}

int64_t total_rows(const Catalogue& catalogue) {
  int64_t rows = 0;
  for (const SourceSplit& split : catalogue.splits) rows += split.rows;
  return rows;
}

}  // namespace convoy
