#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "convoy/base/growing_file.h"
#include "convoy/eval/prediction.h"
#include "convoy/io/hdf5/h5.h"
#include "convoy/io/image/grid.h"
#include "convoy/io/image/npy.h"
#include "convoy/io/image/pictures.h"
#include "convoy/io/output_names.h"

namespace convoy {
namespace {

/// A spreadsheet would take some names for formulas, unless an apostrophe comes first.
std::string text_cell(const std::string& text) {
  const std::string_view start = trim(text).substr(0, 1);
  const bool is_risky = (!start.empty() && contains("=+-@'", start)) || text.starts_with('\t') ||
                        text.starts_with('\r');
  return fmt::format("\"{}{}\"", is_risky ? "'" : "", replace_all(text, "\"", "\"\""));
}

/// With the digits of a float.
std::string number_cell(double value) {
  std::array<char, 32> digits{};
  return {digits.data(),
          std::to_chars(digits.begin(), digits.end(), static_cast<float>(value)).ptr};
}

class CsvWriter final : public PredictionWriter {
 public:
  CsvWriter(const WriterOptions& options, const PredictionForm& form, const InputNames& names)
      : form_(form), names_(names), top_(options.top), file_(options.output) {
    const std::string metric = form.class_metric();
    std::vector<std::string> cells{"file"};
    for (int64_t i = 1; i <= listed_classes(); ++i) {
      const std::string suffix = i > 1 ? fmt::format("_{}", i) : "";
      cells.insert(cells.end(), {"class" + suffix, metric + suffix});
    }
    for (size_t i = 0; top_ == 0 && i < form.metric_names.size(); ++i) {
      const std::string& name = form.metric_names[i];
      if (form.has_classes()) {
        cells.push_back(text_cell(fmt::format("{}({})", metric, name)));
      } else {
        cells.push_back(form.target_names.empty() ? name : text_cell(name));
      }
    }
    add_line(cells);
  }

  void add(const Prediction& prediction) override {
    if (prediction.is_skipped()) return;
    std::vector<std::string> cells{text_cell(names_.shown(prediction.row))};
    for (const int32_t c : best_classes(prediction, listed_classes())) {
      cells.insert(cells.end(),
                   {text_cell(form_.metric_names[c]), number_cell(prediction.metrics[c])});
    }
    if (top_ == 0)
      std::ranges::transform(prediction.metrics, std::back_inserter(cells), number_cell);
    add_line(cells);
  }

  void finish() override { file_.publish(); }

 private:
  int64_t listed_classes() const {
    return form_.has_classes() ? std::clamp<int64_t>(top_, 1, std::ssize(form_.metric_names)) : 0;
  }

  void add_line(const std::vector<std::string>& cells) { file_.add(join(cells, ",") + '\n'); }

  const PredictionForm& form_;
  const InputNames& names_;
  int64_t top_;
  GrowingFile file_;
};

/// One array with a row for each input: its mask, or else the network's output. A skipped one's
/// holds -1, or NaN.
class NpyWriter final : public PredictionWriter {
 public:
  NpyWriter(const Path& output, const PredictionForm& form, int64_t rows)
      : is_mask_(form.kind == PredictionKind::mask), file_(output) {
    if (form.extents_differ) {
      throw InputError("the inputs differ in size, so {} cannot hold all results; end -o in .h5",
                       output);
    }
    Shape shape = form.answer_shape({});
    row_values_ = element_count(shape);
    shape.insert(shape.begin(), rows);
    file_.add(encode_npy_header({is_mask_ ? 'i' : 'f', 4}, shape));
  }

  void add(const Prediction& prediction) override {
    if (is_mask_) return add_row(prediction.classes, int32_t{-1});
    add_row(prediction.values, std::numeric_limits<float>::quiet_NaN());
  }

  void finish() override { file_.publish(); }

 private:
  template <class Value>
  void add_row(const auto& values, Value skipped) {
    std::vector<Value> row(values.begin(), values.end());
    row.resize(row_values_, skipped);
    file_.add({reinterpret_cast<const char*>(row.data()), row.size() * sizeof(Value)});
  }

  bool is_mask_;
  GrowingFile file_;
  int64_t row_values_ = 0;
};

/// Each array has a row for each input. A skipped one's holds NaN, or -1. Masks or fields of unlike
/// sizes become a group, with an array under the number of each input that was not skipped.
class ArrayWriter final : public PredictionWriter {
 public:
  ArrayWriter(const WriterOptions& options, const PredictionForm& form, const InputNames& names)
      : form_(form),
        rows_(names.count),
        step_(options.step),
        pending_(options.output),
        file_(h5::File::create(pending_.temporary(), options.output)) {
    file_.set_attribute("kind", "predictions");
    file_.set_attribute("format_version", 1);

    std::vector<std::string> numbered;
    for (int64_t row = 0; names.recorded.empty() && row < rows_; ++row)
      numbered.push_back(names.shown(row));
    file_.make_text_array("names", names.recorded.empty() ? numbered : names.recorded);
    if (form_.has_classes()) file_.make_text_array("classes", form_.metric_names);
    if (!form_.target_names.empty()) file_.make_text_array("classes", form_.target_names);
  }

  void add(const Prediction& prediction) override {
    const bool is_mask = form_.kind == PredictionKind::mask;
    if (form_.extents_differ) return put_apart(is_mask ? "masks" : "values", prediction);
    if (is_mask) {
      return put("masks", form_.answer_shape(prediction), prediction.row,
                 std::vector<int32_t>(prediction.classes.begin(), prediction.classes.end()));
    }
    const std::vector<float> values(prediction.values.begin(), prediction.values.end());
    const std::vector<float> metrics(prediction.metrics.begin(), prediction.metrics.end());
    if (form_.has_classes()) {
      put("logits", form_.shape, prediction.row, values);
      put("probabilities", form_.shape, prediction.row, metrics);
      if (form_.kind == PredictionKind::one_class)
        put("labels", {}, prediction.row, best_classes(prediction, 1));
      return;
    }
    const bool is_picture = form_.kind == PredictionKind::picture;
    put(is_picture ? "images" : "values", form_.shape, prediction.row, values);
    for (size_t i = 0; is_picture && i < form_.metric_names.size(); ++i) {
      put(form_.metric_names[i], {}, prediction.row,
          std::vector{metrics.empty() ? NAN : metrics[i]});
    }
  }

  void finish() override {
    if (step_ > 0) file_.set_attribute("step", step_);
    arrays_.clear();
    file_.close();
    pending_.publish();
  }

 private:
  void put_apart(const char* group, const Prediction& prediction) {
    if (prediction.is_skipped()) return;
    const std::string name = fmt::format("{}/{}", group, prediction.row);
    const Shape shape = form_.answer_shape(prediction);
    const Range all{0, shape[0]};
    if (prediction.classes.empty()) {
      file_.make_array(name, shape, DType::f32).write(all, DType::f32, prediction.values.data());
    } else {
      file_.make_array(name, shape, DType::i32).write(all, DType::u16, prediction.classes.data());
    }
  }

  template <class T>
  void put(const std::string& name, Shape shape, int64_t row, std::vector<T> values) {
    constexpr bool is_real = std::is_same_v<T, float>;
    if (values.empty())
      values.assign(element_count(shape), is_real ? std::numeric_limits<T>::quiet_NaN() : -1);
    shape.insert(shape.begin(), rows_);
    constexpr DType type = is_real ? DType::f32 : DType::i32;
    if (row == 0) arrays_.emplace(name, file_.make_array(name, shape, type));
    arrays_.at(name).write({row, row + 1}, type, values.data());
  }

  const PredictionForm& form_;
  int64_t rows_;
  int64_t step_;
  PendingFile pending_;
  h5::File file_;
  std::map<std::string, h5::Array> arrays_;
};

/// A PNG shows a map from 0 to 1. One that merely overshoots is clipped, but one in other units
/// would come out blank.
void require_map_in_range(std::span<const float> values) {
  constexpr float overshoot = 0.5;
  const auto [lowest, highest] = std::ranges::minmax(values);
  if (lowest >= -overshoot && highest <= 1 + overshoot) return;
  throw InputError(
      "a PNG shows values from 0 to 1, but a predicted map runs from {:.2f} to {:.2f}; end -o in "
      ".h5",
      lowest, highest);
}

class PictureWriter final : public PredictionWriter {
 public:
  PictureWriter(const Path& folder, const PredictionForm& form, const InputNames& names)
      : form_(form), folder_(folder), rows_(names.count) {
    require_empty_folder(folder, ".csv or .h5");
    require_drawable();
    std::multiset<Path> plain;
    for (Path name : names.relative) plain.insert(name.replace_extension(".png"));
    std::set<Path> taken;
    for (const Path& name : names.relative) {
      const Path own = Path(name).replace_extension(".png");
      paths_.push_back(folder / (plain.count(own) == 1 ? own : Path(fmt::format("{}.png", name))));
      if (taken.insert(paths_.back()).second) continue;
      throw InputError("two inputs would both give {}; name the folder above both instead",
                       paths_.back());
    }
  }

  void add(const Prediction& prediction) override {
    if (prediction.is_skipped()) return;
    if (form_.kind == PredictionKind::map) require_map_in_range(prediction.values);
    const Shape shape = form_.answer_shape(prediction);
    Picture picture{
        shape[0], shape[1], shape[2], {prediction.values.begin(), prediction.values.end()}};
    scale_to_levels({&picture, 1}, !form_.has_unit_range && form_.kind != PredictionKind::map);
    write_png(
        paths_.empty() ? numbered_png(folder_, prediction.row, rows_) : paths_[prediction.row],
        picture);
  }

 private:
  void require_drawable() const {
    const int64_t channels = form_.shape.back();
    std::string result;
    if (!form_.has_positions()) {
      result = form_.has_classes() ? "a score for each class" : "a list of numbers";
    } else if (form_.shape.size() != 3) {
      result =
          fmt::format("a volume of {}", format_shape({form_.shape.begin(), form_.shape.end() - 1}));
    } else if (channels != 1 && channels != 3) {
      result = fmt::format("an image with {} channels", channels);
    }
    if (result.empty()) return;
    throw InputError(
        "-o {} asks for a folder of PNG files, but for each input this model predicts {}, which a "
        "PNG cannot hold; end -o in {}",
        folder_, result, form_.has_positions() ? ".h5" : ".csv or .h5");
  }

  const PredictionForm& form_;
  Path folder_;
  int64_t rows_;
  std::vector<Path> paths_;  // One for each input file. A dataset's rows go by their numbers.
};

}  // namespace

bool names_folder(const Path& output) {
  return !is_among(lowercase(output.extension().string()), {".csv", ".h5", ".hdf5", ".npy"});
}

std::unique_ptr<PredictionWriter> make_prediction_writer(const WriterOptions& options,
                                                         const PredictionForm& form,
                                                         const InputNames& names) {
  const Path& output = options.output;
  if (names_folder(output)) {
    ensure(form.kind != PredictionKind::mask, "masks have a writer of their own");
    return std::make_unique<PictureWriter>(output, form, names);
  }
  require_new_file(output, options.force);
  const std::string ending = lowercase(output.extension().string());
  if (ending == ".csv") return std::make_unique<CsvWriter>(options, form, names);
  if (ending == ".npy") return std::make_unique<NpyWriter>(output, form, names.count);
  return std::make_unique<ArrayWriter>(options, form, names);
}

}  // namespace convoy
