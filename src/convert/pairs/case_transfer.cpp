// A dataset's classes, format and sizes are fixed before its first case is written. So a first pass
// reads the masks, and of NIfTI scans only the headers, and a second one decodes and writes. That
// is repeated only where a scan proves damaged and is skipped, or identical scans must move to one
// split.
#include "case_transfer.h"

#include "arrangement.h"
#include "convoy/base/error_context.h"
#include "convoy/base/hash.h"
#include "convoy/base/log.h"
#include "convoy/base/progress.h"
#include "convoy/io/image/alpha.h"
#include "convoy/io/image/codec.h"
#include "mask_classes.h"
#include "modalities.h"
#include "parallel.h"
#include "preprocess.h"
#include "spool.h"
#include "survey.h"

namespace convoy {
namespace {

/// A thread holds at most about this for each value of its case: the file's content, the scan
/// before and after it is turned or scaled, the mask, and their stored form.
constexpr int64_t working_bytes_per_value = 16;

/// How a mask without an EXIF orientation fits a photo that has one.
enum class MaskFit { either, upright, as_stored };

/// What the first pass learns of a case.
struct CaseOutline {
  ImageOutline image;  ///< Before the preprocessing.
  ImageFormat format;  ///< After it.
  std::optional<MaskFit> fit;
};

struct SurveyedCase {
  CaseOutline outline;
  MaskContent mask;
};

struct ConvertedCase {
  Finding finding;
  std::shared_ptr<const PreparedCase> prepared;
};

/// Cases differ in size, so only their kind, channels and type must agree.
ImageFormat without_size(const ImageFormat& format) {
  return {1, 1, format.channels, format.type, std::min<int64_t>(format.depth, 1)};
}

/// Swaps the mask's sides if it was drawn on the photo as that is stored.
MaskFit fit_to_photo(const ImageOutline& photo, ImageOutline& mask) {
  if (!swaps_axes(photo.orientation) || photo.format.height == photo.format.width) {
    return MaskFit::either;
  }
  if (mask.format.height != photo.format.width || mask.format.width != photo.format.height) {
    return MaskFit::upright;
  }
  std::swap(mask.format.height, mask.format.width);
  return MaskFit::as_stored;
}

/// Reads the files of a case. Any thread may call it. An InputError, with only the cause, marks the
/// case as bad.
class CaseReader {
 public:
  CaseReader(const Catalogue& catalogue, const ConvertOptions& options)
      : options_(options), spool_(catalogue, options.output) {
    for (const size_t item : catalogue.remaining_items()) {
      if (const std::optional<int64_t> channels = channels_by_mask(catalogue.pairs->cases[item])) {
        array_channels_ = *channels;
        break;
      }
    }
  }

  ImageOutline outline(const CaseSource& source) {
    const auto outline_of = [&](const PairedFile& file) -> ImageOutline {
      const std::optional<ImageOutline> scan = read_scan_outline(spool_.open(file));
      if (scan) return *scan;
      return without_alpha(decoded(file), options_.preprocessing.alpha);
    };
    return joined_outline(for_each_image(source, outline_of), names_of(source));
  }

  Image image(const CaseSource& source, bool& had_transparency) {
    const auto image_of_file = [&](const PairedFile& file) {
      Image found = decoded(file);
      had_transparency = had_transparency || has_transparency(found);
      return without_alpha(std::move(found), options_.preprocessing.alpha);
    };
    return joined_channels(for_each_image(source, image_of_file), names_of(source));
  }

  /// Returns use(the mask). Whatever is wrong with it is told as the mask's fault.
  template <class Use>
  auto with_mask(const PairedFile& file, int orientation, const Use& use) {
    try {
      const std::string content =
          with_context("cannot be read", [&] { return read_image_file(*spool_.open(file)); });
      return use(read_mask(content, {orientation, options_.label_rules.as_classes}));
    } catch (const InputError& error) {
      throw InputError("its mask {} {}", file.name(), error.what());
    }
  }

 private:
  Image decoded(const PairedFile& file) {
    Image found = decode_image(read_image_file(*spool_.open(file)), {});
    if (!is_array_file(file.path)) return found;
    return with_axis_as_channels(std::move(found), array_channels_);
  }

  /// Where a flat mask fits two of an array's three axes, the extent of the third. It is 0 where
  /// the mask fits the array as that is decoded, and there is none if this case cannot tell.
  std::optional<int64_t> channels_by_mask(const CaseSource& source) {
    if (!source.mask || !is_array_file(source.images[0].path)) return std::nullopt;
    try {
      const ImageFormat array = decoded(source.images[0]).format;
      const Shape mask = with_mask(
          *source.mask, 1, [](const Mask& found) { return found.outline.format.extents(); });
      if (mask == array.extents()) return 0;
      if (mask == Shape{array.depth, array.height}) return array.width;
      if (mask == Shape{array.height, array.width}) return array.depth;
      return std::nullopt;
    } catch (const InputError&) {
      return std::nullopt;  // The survey refuses or skips it.
    }
  }

  static std::vector<std::string> names_of(const CaseSource& source) {
    return transformed(source.images, &PairedFile::name);
  }

  /// A case goes by the name of its first file, so only the others' errors need theirs.
  template <class Read>
  static std::vector<std::invoke_result_t<Read, PairedFile>> for_each_image(
      const CaseSource& source, const Read& read) {
    return transformed(source.images, [&](const PairedFile& file) {
      if (&file == source.images.data()) return read(file);
      return while_reading(file.name(), [&] { return read(file); });
    });
  }

  const ConvertOptions& options_;
  Spool spool_;
  int64_t array_channels_ = 0;  // It holds for all cases, since some may have no mask.
};

class CaseTransfer {
 public:
  CaseTransfer(Catalogue& catalogue, const ConvertOptions& options)
      : catalogue_(catalogue),
        pairs_(*catalogue.pairs),
        options_(options),
        reader_(catalogue, options),
        outlines_(catalogue.items.size()),
        survey_(catalogue, options.skip_bad) {
    survey_cases();
    settle_rotated_photos();
  }

  /// Null where what the pass has found calls for another.
  std::unique_ptr<CaseWriter> try_pass(const Tree& record) {
    const Arrangement arrangement = arrange(catalogue_, options_.partition);
    auto writer = std::make_unique<CaseWriter>(options_.output, header(record), case_format(),
                                               splits_of_cases(arrangement));
    const bool is_valid = write_cases(arrangement.places, *writer);
    // Scans have no common scale, and a job normalises each.
    const bool has_one_scale = !format_.is_volume() && !options_.preprocessing.z_score;
    if (has_one_scale) survey_.values().require_one_scale(format_.type);
    const bool must_move = survey_.twins_change(arrangement, options_.partition);
    if (!is_valid || must_move) {
      log_info("converting again from the start, {}", is_valid
                                                          ? "to keep identical images in one split"
                                                          : "since some cases were skipped");
      return nullptr;
    }
    if (survey_.has_met_transparency()) writer->add_to_record("had_transparency", true);
    if (has_one_scale && format_.type == DType::f32 && options_.preprocessing.window.empty()) {
      writer->add_to_record("value_range", Tree::list_of(survey_.values().bounds(format_.type)));
    }
    survey_.report(arrangement);
    return writer;
  }

 private:
  /// Calls work(item) for the remaining items on several threads, and finish(item, its result) in
  /// their order. Returns false if `survey` has skipped any.
  template <class Work, class Finish>
  bool for_each_case(const char* label, int threads, Survey& survey, const Work& work,
                     const Finish& finish) {
    const std::vector<size_t> items = catalogue_.remaining_items();
    ProgressBar progress(label, std::ssize(items));
    bool are_all_good = true;
    const auto take = [&](int64_t i, auto& result) {
      std::optional<decltype(result.get())> found;
      try {
        found = result.get();
      } catch (const InputError& error) {
        are_all_good = survey.add(items[i], {.damage = error.what()});
      } catch (const std::bad_alloc&) {
        throw out_of_memory_for(catalogue_.items[items[i]]);
      }
      if (found) finish(items[i], *found);
      progress.update(i + 1);
    };
    parallel_in_order(
        std::ssize(items), threads, [&](int64_t i) { return work(items[i]); }, take);
    return are_all_good;
  }

  /// Fewer than were asked for, if the memory cannot hold that many cases of so many values.
  int threads_for(int64_t values) const {
    if (options_.memory == 0) return options_.threads;
    return static_cast<int>(std::clamp<int64_t>(
        options_.memory / (values * working_bytes_per_value), 1, options_.threads));
  }

  /// Returns work(). Where it fails the options are at fault, so the case is not to be skipped.
  template <class Work>
  auto by_options(size_t item, const Work& work) const {
    try {
      return work();
    } catch (const InputError& error) {
      throw Error(ExitStatus::bad_input, "cannot convert {}: {}", catalogue_.items[item].name(),
                  error.what());
    }
  }

  SurveyedCase survey_case(size_t item, const MaskSurvey& masks) {
    const CaseSource& source = pairs_.cases[item];
    SurveyedCase found{{reader_.outline(source)}};
    CaseOutline& outline = found.outline;
    outline.format = by_options(
        item, [&] { return preprocessed_format(outline.image, options_.preprocessing); });
    if (!source.mask) return found;
    found.mask = reader_.with_mask(*source.mask, 1, [&](Mask mask) {
      if (outline.image.orientation > 1 && mask.outline.orientation == 1) {
        outline.fit = fit_to_photo(outline.image, mask.outline);
      }
      const std::string fault = misalignment(outline.image, mask.outline);
      if (!fault.empty()) throw InputError(fault);
      masks.check(mask.content);
      return std::move(mask.content);
    });
    return found;
  }

  /// Only the first case can tell how many the memory holds.
  int64_t values_of_first_case() {
    const std::vector<size_t> items = catalogue_.remaining_items();
    try {
      return items.empty() ? 1 : reader_.outline(pairs_.cases[items[0]]).format.values();
    } catch (const InputError&) {
      return 1;  // The survey refuses or skips it.
    }
  }

  void survey_cases() {
    Survey formats(catalogue_, options_.skip_bad);
    MaskSurvey masks(pairs_.declared, options_.label_rules);
    bool has_masks = false;
    const auto add = [&](size_t item, const SurveyedCase& found) {
      outlines_[item] = found.outline;
      formats.add(item, {.format = without_size(found.outline.format)});
      most_values_ = std::max(
          {most_values_, found.outline.image.format.values(), found.outline.format.values()});
      if (const std::optional<PairedFile>& mask = pairs_.cases[item].mask) {
        masks.add(found.mask, mask->name());
        has_masks = true;
      }
    };
    for_each_case(
        "reading masks", threads_for(values_of_first_case()), formats,
        [&](size_t item) { return survey_case(item, masks); }, add);
    if (!has_masks) {
      throw InputError("no image is left with a mask. The last one failed as {}",
                       catalogue_.skipped.back());
    }
    format_ = formats.format().value();
    require_all_modalities();
    classes_ = masks.classes();
  }

  /// A grey picture can become a coloured one, but a scan's missing modalities cannot be made up.
  /// Where every case lacks one, only dataset.json can tell.
  void require_all_modalities() const {
    const std::vector<std::string>& declared = pairs_.declared.modalities;
    for (const size_t item : catalogue_.remaining_items()) {
      const ImageOutline& image = outlines_[item].image;
      const int64_t channels = image.format.channels;
      const bool is_picture = !image.corners && pairs_.suffixes.size() < 2;
      if (channels < std::ssize(declared) && !(is_picture && declared.size() == 3)) {
        throw InputError("{} has {}, but {} names {}: {}; add the missing files",
                         catalogue_.items[item].name(), count_of(channels, "channel"),
                         pairs_.declared.file, declared.size(), join(declared));
      }
      if (is_picture || outlines_[item].format.channels == format_.channels) continue;
      throw InputError(
          "{} has {}, but other cases have {}; add its missing modalities, or remove it",
          catalogue_.items[item].name(), count_of(channels, "channel"), format_.channels);
    }
  }

  /// Where its size cannot tell how a mask was drawn, the dataset's other masks do.
  void settle_rotated_photos() {
    std::map<MaskFit, std::vector<std::string>> names;
    for (const size_t item : catalogue_.remaining_items()) {
      if (const std::optional<MaskFit> fit = outlines_[item].fit) {
        names[*fit].push_back(catalogue_.items[item].name());
      }
    }
    const bool has_upright = names.contains(MaskFit::upright);
    const bool has_stored = names.contains(MaskFit::as_stored);
    turns_doubtful_masks_ = has_stored && !has_upright;
    if (has_stored) {
      log_info(
          "masks that were drawn without their photo's EXIF rotation are turned with it, as for {}",
          names[MaskFit::as_stored][0]);
    }
    if (has_upright != has_stored || !names.contains(MaskFit::either)) return;
    log_warning(
        "took masks to fit their photos as a viewer shows them, after the EXIF rotation ({}): {}. "
        "Check that with `convoy inspect --grid`, and if they do not, remove the photos' EXIF data",
        names[MaskFit::either].size(), join_first(names[MaskFit::either]));
  }

  CaseFormat case_format() const {
    return {.axes = format_.extents().size(),
            .channels = format_.channels,
            .pixel_type = format_.type,
            .extra = {field::mask, {1}, DType::u16}};
  }

  DatasetHeader header(Tree record) const {
    record.merge(describe_preprocessing(options_.preprocessing, format_));
    const std::vector<std::string>& suffixes = pairs_.suffixes;
    std::vector<std::string> modalities = pairs_.declared.modalities;
    if (modalities.empty() && std::ranges::none_of(suffixes, is_channel_number))
      modalities = suffixes;
    if (std::ssize(modalities) == format_.channels)
      record.set("modalities", Tree::list_of(modalities));
    if (!suffixes.empty()) record.set("file_suffixes", Tree::list_of(suffixes));
    classes_.style.add_to(record);
    return {.classes = classes_.names,
            .preprocessing = record,
            .deflated = options_.compress,
            .max_shard_bytes = options_.max_shard_bytes};
  }

  std::array<double, 3> spacing_of(size_t item) const {
    return preprocessed_spacing(outlines_[item].image, options_.preprocessing);
  }

  std::vector<CaseWriter::Split> splits_of_cases(const Arrangement& arrangement) const {
    auto splits = transformed(arrangement.header.splits, [](const SplitHeader& split) {
      return CaseWriter::Split{split.name, std::vector<Case>(split.rows), split.groups};
    });
    for (const size_t item : catalogue_.remaining_items()) {
      const auto [split, row] = arrangement.places[item];
      splits[split].cases[row] = {catalogue_.items[item].file, extents_of(outlines_[item].format),
                                  spacing_of(item)};
      splits[split].has_masks = pairs_.cases[item].mask.has_value();
    }
    return splits;
  }

  std::vector<uint16_t> classes_of(size_t item) {
    const std::optional<PairedFile>& file = pairs_.cases[item].mask;
    if (!file) return {};
    const CaseOutline& outline = outlines_[item];
    const bool is_turned = outline.fit == MaskFit::as_stored ||
                           (outline.fit == MaskFit::either && turns_doubtful_masks_);
    return reader_.with_mask(*file, is_turned ? outline.image.orientation : 1, [&](Mask mask) {
      if (mask.outline.format.extents() != outline.image.format.extents()) {
        throw InputError("has changed since it was first read");
      }
      return preprocessed_mask(classes_.of(std::move(mask)), outline.image, options_.preprocessing);
    });
  }

  ConvertedCase convert_case(size_t item, const CaseWriter& writer) {
    std::vector<uint16_t> mask = classes_of(item);
    Finding finding{.format = format_};
    Image image = reader_.image(pairs_.cases[item], finding.had_transparency);
    if (image.format != outlines_[item].image.format) {
      throw InputError("it has changed since it was first read");
    }
    finding.values = value_range_of(image);
    image =
        by_options(item, [&] { return preprocessed(std::move(image), options_.preprocessing); });
    image = with_channels(widened(std::move(image), format_.type), format_.channels);
    image.spacing = spacing_of(item);
    finding.caveat = image.caveat;
    finding.hash = hash64(hash64(image.format.height, image.format.width),
                          {reinterpret_cast<const char*>(image.bytes.data()), image.bytes.size()});
    return {finding, writer.prepare(std::move(image), std::move(mask))};
  }

  /// Returns false if a case was skipped, which makes the file void.
  bool write_cases(const std::vector<Place>& places, CaseWriter& writer) {
    const auto write = [&](size_t item, const ConvertedCase& converted) {
      survey_.add(item, converted.finding);
      writer.write(places[item].split, places[item].row, *converted.prepared);
    };
    return for_each_case(
        "converting", threads_for(most_values_), survey_,
        [&](size_t item) { return convert_case(item, writer); }, write);
  }

  Catalogue& catalogue_;
  const Pairs& pairs_;
  const ConvertOptions& options_;
  CaseReader reader_;
  std::vector<CaseOutline> outlines_;  // by item
  int64_t most_values_ = 1;
  ImageFormat format_;  // without a size
  MaskClasses classes_;
  bool turns_doubtful_masks_ = false;
  Survey survey_;  // of the pixels
};

}  // namespace

std::unique_ptr<CaseWriter> transfer_cases(Catalogue& catalogue, const ConvertOptions& options,
                                           const Tree& record) {
  CaseTransfer passes(catalogue, options);
  while (true) {
    if (std::unique_ptr<CaseWriter> writer = passes.try_pass(record)) return writer;
  }
}

}  // namespace convoy
