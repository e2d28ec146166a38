#include "file_cases.h"

#include <algorithm>
#include <future>
#include <map>
#include <mutex>
#include <semaphore>
#include <set>

#include "convoy/base/error_context.h"
#include "convoy/base/log.h"
#include "convoy/base/progress.h"

#include "convoy/convert/scaled_case.h"
#include "convoy/io/read_pool.h"
#include "convoy/io/text/utf8.h"

namespace convoy {
namespace {

/// The decoded cases that a rank keeps, beside the two that the present windows may lie in.
constexpr int64_t kept_case_bytes = 64 << 20;

/// Decoding takes some ten times a file's size. Files of so many bytes may be decoded at once.
constexpr int64_t file_bytes_at_once = 256 << 20;

/// Reads an input as the model's training data was converted. Any thread may call it.
class CaseReader {
 public:
  explicit CaseReader(const FileWindowOptions& options)
      : format(options.model.case_format()),
        record_(options.model.preprocessing),
        is_z_scored_(!options.windows.intensities.empty() &&
                     std::ranges::all_of(options.windows.intensities, &IntensityRule::z_score)),
        stored_format_(format),
        has_unit_range_(std::async(std::launch::deferred, options.has_unit_range)) {
    if (record_.is(Tree::Kind::null)) record_ = Tree::table();
    if (options.model.legacy_decoding) {  // A record of that time has a source, and no `alpha`.
      record_.set("source", record_.text_or("source", ""));
      record_.erase("alpha");
    }
    if (!options.model.case_type && !record_.has("size") && !record_.has("spacing")) {
      const Shape& shape = options.model.like.image_shape;
      assumed_size = {shape.begin(), shape.end() - 1};
    }
    if (is_z_scored_) {  // The scale of a case's numbers then makes no difference.
      record_.erase("value_range");
      format.pixel_type = DType::f32;
    }
  }

  /// Throws InputError with only the cause.
  ScaledCase read(const CaseFiles& source) const {
    Image image = is_z_scored_ ? read_at_any_scale(source) : read_as_stored(source);
    Tree steps = record_;
    if (!assumed_size.empty() && image.format.extents() != assumed_size) {
      steps.set("size", Tree::list_of(assumed_size));
    }
    ScaledCase scaled = scale_case(std::move(image), steps);
    scaled.image.is_measurement = true;
    scaled.image = widened(std::move(scaled.image), format.pixel_type);
    return scaled;
  }

  CaseFormat format;
  /// The size of the training data's rows, where nothing else tells at what scale it was.
  Shape assumed_size;

 private:
  Image read_as_stored(const CaseFiles& source) const {
    return read_case(source, stored_format_, record_, [&](DType found) {
      if (record_.has("value_range") || has_unit_range_.get()) return;
      throw InputError(
          "it holds {}, which would be scaled to 0..1, but the model was trained on float32 values "
          "of another range; save it as float32 in that range, in a .npy or TIFF file",
          name_of(found));
    });
  }

  /// The dataset's own type comes first, so that a file gives the bits of its converted form.
  Image read_at_any_scale(const CaseFiles& source) const {
    try {
      return read_case(source, stored_format_, record_);
    } catch (const InputError&) {
      return read_case(source, format, record_);
    }
  }

  Tree record_;
  bool is_z_scored_;
  CaseFormat stored_format_;
  std::shared_future<bool> has_unit_range_;
};

/// What the ranks tell each other of an input. One that is skipped has no extents.
struct CaseOutline {
  Extents extents{};
  std::array<double, 3> spacing{};
  CaseOrigin origin;
};

int files_to_decode_at_once(const std::vector<CaseFiles>& inputs, int threads) {
  int64_t largest = 1;
  for (const CaseFiles& source : inputs) {
    std::error_code absent;
    const uintmax_t bytes = std::filesystem::file_size(source.files[0], absent);
    if (!absent) largest = std::max(largest, static_cast<int64_t>(bytes * source.files.size()));
  }
  return static_cast<int>(std::clamp<int64_t>(file_bytes_at_once / largest, 1, threads));
}

/// Logs the warnings of all ranks, in the ranks' order.
void log_warnings_of_all(const std::vector<std::string>& own, Communicator& ranks) {
  const std::string joined = join(own, std::string(1, '\0'));
  for (const std::string& text : all_gather_text(ranks, joined)) {
    for (const std::string& warning : split(text, '\0')) {
      if (!warning.empty()) log_warning(warning);
    }
  }
}

/// Reads this rank's share of the inputs. Returns their outlines, and adds to `warnings`.
std::vector<CaseOutline> outline_share(std::span<const CaseFiles> inputs, const CaseReader& reader,
                                       const FileWindowOptions& options, int decoders,
                                       std::vector<std::string>& warnings) {
  std::vector<CaseOutline> outlines(inputs.size());
  std::vector<std::string> problems(inputs.size());
  std::vector<const char*> caveats(inputs.size());
  const auto outline = [&](int64_t i) {
    try {
      const ScaledCase scaled = reader.read(inputs[i]);
      const Image& image = scaled.image;
      if (!options.windows.spacing.empty() && image.spacing[2] <= 0) {
        throw InputError("it has no voxel spacing, which the job's data.spacing needs");
      }
      outlines[i] = {extents_of(image.format), image.spacing, scaled.origin};
      caveats[i] = image.caveat;
    } catch (const InputError& error) {
      problems[i] = fmt::format("{}: {}", inputs[i].files[0], error.what());
      if (options.skip_bad) return;
      throw InputError("cannot use {}. --skip-bad goes on without such files", problems[i]);
    }
  };
  ProgressBar bar("checking the inputs", std::ssize(inputs));
  std::mutex bar_mutex;
  int64_t done = 0;
  const auto outline_and_count = [&](int64_t i) {
    outline(i);
    const std::lock_guard lock(bar_mutex);
    bar.update(++done);
  };
  ReadPool pool({decoders > 1 ? decoders + 1 : 1, decoders}, 0);
  pool.run_here([&](int) { for_each_in_parallel(std::ssize(inputs), outline_and_count); });
  forget_resizing_filters();
  std::set<std::string_view> given;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!problems[i].empty()) warnings.push_back(fmt::format("skipped {}", problems[i]));
    if (caveats[i] == nullptr || !given.insert(caveats[i]).second) continue;
    // What follows a semicolon is advice about `convert`.
    warnings.push_back(
        fmt::format("{}, starting with {}", split(caveats[i], ';')[0], inputs[i].files[0]));
  }
  return outlines;
}

std::vector<CaseOutline> outline_all(const std::vector<CaseFiles>& inputs, const CaseReader& reader,
                                     const FileWindowOptions& options, int decoders,
                                     Communicator& ranks) {
  const int64_t each = ceil_div(std::ssize(inputs), ranks.size());
  const int64_t first = std::min(ranks.rank() * each, std::ssize(inputs));
  const auto share = std::span(inputs).subspan(first, std::min(each, std::ssize(inputs) - first));
  std::vector<std::string> warnings;
  std::vector<CaseOutline> own = outline_share(share, reader, options, decoders, warnings);
  own.resize(each);
  std::vector<CaseOutline> all(each * ranks.size());
  ranks.all_gather(own.data(), all.data(), each * int64_t{sizeof(CaseOutline)});
  all.resize(inputs.size());
  log_warnings_of_all(warnings, ranks);
  return all;
}

/// Each is decoded when it is first read, and kept until later ones need the room.
class InputCases final : public Cases {
 public:
  InputCases(CaseReader reader, std::vector<CaseFiles> sources, std::vector<Case> cases,
             int decoders)
      : reader_(std::move(reader)),
        sources_(std::move(sources)),
        cases_(std::move(cases)),
        statistics_(cases_.size()),
        has_statistics_(cases_.size()),
        free_decoders_(decoders) {}

  const CaseFormat& format() const override { return reader_.format; }
  int64_t count() const override { return std::ssize(cases_); }
  const Case& at(int64_t index) const override { return cases_[index]; }

  std::span<const ChannelStatistics> statistics(int64_t index) override {
    const std::shared_future<Image> decoded = image_of_case(index);
    const Image& image = decoded.get();
    std::call_once(has_statistics_[index], [&] { statistics_[index] = statistics_of(image); });
    return statistics_[index];
  }

  void read_image(int64_t index, const Box& box, std::byte* out) override {
    const std::shared_future<Image> decoded = image_of_case(index);
    const Image& image = decoded.get();
    copy_from_whole(reinterpret_cast<const std::byte*>(image.bytes.data()), cases_[index].extents,
                    image.format.pixel_bytes(), box, out);
  }

  void read_extra(int64_t /*index*/, const Box& /*box*/, std::byte* /*out*/) override {
    ensure(false, "only images are read from input files");
  }

 private:
  int64_t bytes_of(int64_t index) const {
    return positions_in(cases_[index].extents) * format().pixel_bytes();
  }

  /// The first thread that asks the result for its image decodes it, and others wait for that.
  std::shared_future<Image> image_of_case(int64_t index) {
    const std::lock_guard lock(mutex_);
    if (const auto found = kept_.find(index); found != kept_.end()) return found->second;
    kept_bytes_ += bytes_of(index);
    while (kept_.size() > 1 && kept_bytes_ > kept_case_bytes) {
      kept_bytes_ -= bytes_of(kept_.begin()->first);
      kept_.erase(kept_.begin());
    }
    return kept_[index] = std::async(std::launch::deferred, &InputCases::decode, this, index);
  }

  Image decode(int64_t index) {
    const std::unique_ptr<InputCases, void (*)(InputCases*)> turn(
        this, [](InputCases* self) { self->free_decoders_.release(); });
    free_decoders_.acquire();
    const Path& file = sources_[index].files[0];
    Image image = while_reading(file, [&] { return reader_.read(sources_[index]).image; });
    if (extents_of(image.format) == cases_[index].extents) return image;
    throw InputError("{} changed while it was being predicted; run the command again", file);
  }

  CaseReader reader_;
  std::vector<CaseFiles> sources_;
  std::vector<Case> cases_;
  std::vector<std::vector<ChannelStatistics>> statistics_;
  std::vector<std::once_flag> has_statistics_;
  std::counting_semaphore<> free_decoders_;

  std::mutex mutex_;  // It guards the rest.
  std::map<int64_t, std::shared_future<Image>> kept_;
  int64_t kept_bytes_ = 0;
};

void warn_of_scaling(const Shape& assumed_size, const std::vector<Case>& cases,
                     const std::vector<CaseOrigin>& origins) {
  for (size_t i = 0; i < cases.size() && !assumed_size.empty(); ++i) {
    const Shape found = shape_of(origins[i].extents, assumed_size.size());
    if (found == assumed_size) continue;
    return log_warning(
        "{} is {}, and the training data was {}. Files that differ are scaled to that size, and "
        "their results back to their own",
        cases[i].name, format_shape(found), format_shape(assumed_size));
  }
}

}  // namespace

FileWindows open_file_windows(const std::vector<CaseFiles>& inputs,
                              const FileWindowOptions& options, Communicator& ranks) {
  CaseReader reader(options);
  const int decoders = files_to_decode_at_once(inputs, options.threads);
  const std::vector<CaseOutline> outlines = outline_all(inputs, reader, options, decoders, ranks);
  FileWindows result;
  std::vector<CaseFiles> sources;
  std::vector<Case> cases;
  std::vector<CaseOrigin> origins;
  for (int64_t i = 0; i < std::ssize(inputs); ++i) {
    const CaseOutline& outline = outlines[i];
    if (outline.extents[0] == 0) continue;
    result.inputs.push_back(i);
    sources.push_back(inputs[i]);
    cases.push_back({as_utf8(inputs[i].files[0].string()), outline.extents, outline.spacing});
    origins.push_back(outline.origin);
  }
  if (cases.empty()) throw InputError("none of the inputs could be used");
  warn_of_scaling(reader.assumed_size, cases, origins);
  DatasetInfo info{.name = "the input files"};
  for (const CaseFiles& source : inputs) append(info.files, source.files);
  result.rows =
      cover_inputs_with_windows(std::make_unique<InputCases>(std::move(reader), std::move(sources),
                                                             std::move(cases), decoders),
                                std::move(info), std::move(origins), options.windows);
  return result;
}

}  // namespace convoy
