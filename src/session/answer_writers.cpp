// Answers as lines, JSON, CSV, HDF5 or pictures.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include "convoy/io/hdf5/tensor_file.h"
#include "convoy/io/image/pictures.h"
#include "convoy/session/answers.h"
#include "convoy/session/output_names.h"

namespace convoy {
namespace {

using AnswerKind = AnswerForm::Kind;

constexpr int64_t usual_top = 5;

struct Answers {
  const AnswerForm& form;
  const InputNames& names;
  int64_t top;  ///< 0 unless it was asked for.

  int64_t shown_classes() const { return top > 0 ? top : usual_top; }
};

class LineWriter final : public AnswerWriter {
 public:
  explicit LineWriter(const Answers& all) : all_(all) {}
  bool finish(const Tree& /*result*/) override { return false; }

  void add(const Answer& answer) override {
    if (answer.values.empty()) return;
    const std::vector<std::string>& names = all_.form.figures;
    std::vector<std::string> parts;
    if (all_.form.has_classes()) {
      for (const int32_t c : answer.best(all_.shown_classes())) {
        parts.push_back(fmt::format("{} ({:.1f}%)", printable(names[c]), 100 * answer.figures[c]));
      }
    } else {
      for (size_t i = 0; i < names.size(); ++i)
        parts.push_back(fmt::format("{} {:.4f}", names[i], answer.figures[i]));
    }
    print_text(fmt::format("{}: {}\n", printable(all_.names.shown(answer.row)), join(parts)));
  }

 private:
  Answers all_;
};

/// Prints one object, whose `predictions` come first and a line each, as they are made.
class JsonWriter final : public AnswerWriter {
 public:
  explicit JsonWriter(const Answers& all) : all_(all) {}

  bool finish(const Tree& result) override {
    print_text("\n  ]," + to_json(result, true).substr(1) + '\n');
    return true;
  }

  void add(const Answer& answer) override {
    if (answer.values.empty()) return;
    const AnswerForm& form = all_.form;
    Tree entry = Tree::table({{"file", all_.names.shown(answer.row)}});
    if (form.has_classes()) {
      Tree& classes = entry.set("classes", Tree::list());
      for (const int32_t c : answer.best(all_.shown_classes())) {
        classes.push(
            Tree::table({{"name", form.figures[c]},
                         {"label", c},
                         {form.has_positions() ? "share" : "probability", answer.figures[c]}}));
      }
    } else {
      for (size_t i = 0; i < form.figures.size(); ++i)
        entry.set(form.figures[i], answer.figures[i]);
    }
    print_text(
        fmt::format("{}\n    {}", has_begun_ ? "," : "{\n  \"predictions\": [", to_json(entry)));
    has_begun_ = true;
  }

 private:
  Answers all_;
  bool has_begun_ = false;
};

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

class CsvWriter final : public AnswerWriter {
 public:
  CsvWriter(const Answers& all, const Path& path) : all_(all), file_(path) {
    const AnswerForm& form = all_.form;
    const std::string figure = form.has_positions() ? "share" : "probability";
    std::vector<std::string> cells{"file"};
    for (int64_t i = 1; i <= listed_classes(); ++i) {
      const std::string suffix = i > 1 ? fmt::format("_{}", i) : "";
      cells.insert(cells.end(), {"class" + suffix, figure + suffix});
    }
    for (size_t i = 0; all_.top == 0 && i < form.figures.size(); ++i) {
      cells.push_back(form.has_classes() ? text_cell(fmt::format("{}({})", figure, form.figures[i]))
                                         : form.figures[i]);
    }
    add_line(cells);
  }

  void add(const Answer& answer) override {
    if (answer.values.empty()) return;
    std::vector<std::string> cells{text_cell(all_.names.shown(answer.row))};
    for (const int32_t c : answer.best(listed_classes())) {
      cells.insert(cells.end(), {text_cell(all_.form.figures[c]), number_cell(answer.figures[c])});
    }
    if (all_.top == 0)
      std::ranges::transform(answer.figures, std::back_inserter(cells), number_cell);
    add_line(cells);
  }

  bool finish(const Tree& /*result*/) override {
    append_file(file_.temporary(), pending_);
    file_.publish();
    return false;
  }

 private:
  int64_t listed_classes() const {
    return all_.form.has_classes() ? std::clamp<int64_t>(all_.top, 1, std::ssize(all_.form.figures))
                                   : 0;
  }

  void add_line(const std::vector<std::string>& cells) {
    constexpr size_t bytes_per_write = 1 << 18;
    pending_ += join(cells, ",") + '\n';
    if (pending_.size() >= bytes_per_write)
      append_file(file_.temporary(), std::exchange(pending_, ""));
  }

  Answers all_;
  PendingFile file_;
  std::string pending_;
};

/// Each array has a row for each input. A skipped one's holds NaN, or -1.
class ArrayWriter final : public AnswerWriter {
 public:
  ArrayWriter(const Answers& all, const Path& path)
      : form_(all.form), rows_(all.names.count), file_(path) {
    file_.set_attribute("kind", "predictions");
    file_.set_attribute("format_version", 1);
    write_names(all.names);
    if (form_.has_classes()) file_.write_texts("classes", form_.figures);
  }

  void add(const Answer& answer) override {
    if (form_.kind == AnswerKind::mask) {
      return put("masks", {form_.shape.begin(), form_.shape.end() - 1}, answer.row,
                 form_.classes_in(answer.values));
    }
    const std::vector<float> values(answer.values.begin(), answer.values.end());
    const std::vector<float> figures(answer.figures.begin(), answer.figures.end());
    if (form_.has_classes()) {
      put("logits", form_.shape, answer.row, values);
      put("probabilities", form_.shape, answer.row, figures);
      if (form_.kind == AnswerKind::one_class) put("labels", {}, answer.row, answer.best(1));
      return;
    }
    const bool is_picture = form_.kind == AnswerKind::picture;
    put(is_picture ? "images" : "values", form_.shape, answer.row, values);
    for (size_t i = 0; is_picture && i < form_.figures.size(); ++i) {
      put(form_.figures[i], {}, answer.row, std::vector{figures.empty() ? NAN : figures[i]});
    }
  }

  bool finish(const Tree& result) override {
    if (const int64_t step = result.integer_or("step", 0); step > 0)
      file_.set_attribute("step", step);
    file_.publish();
    return false;
  }

 private:
  void write_names(const InputNames& names) {
    std::vector<std::string> numbered;
    for (int64_t row = 0; names.recorded.empty() && row < rows_; ++row)
      numbered.push_back(names.shown(row));
    file_.write_texts("names", names.recorded.empty() ? numbered : names.recorded);
  }

  template <class T>
  void put(const std::string& name, Shape shape, int64_t row, std::vector<T> values) {
    constexpr bool is_real = std::is_same_v<T, float>;
    if (values.empty())
      values.assign(element_count(shape), is_real ? std::numeric_limits<T>::quiet_NaN() : -1);
    shape.insert(shape.begin(), rows_);
    if (row == 0) file_.add_array(name, shape, is_real ? DType::f32 : DType::i32);
    file_.write_row(name, row, values.data());
  }

  const AnswerForm& form_;
  int64_t rows_;
  TensorFileWriter file_;
};

/// Where pixels have no fixed range, each picture is stretched over its own.
std::vector<float> grey_levels(std::span<const float> values, bool has_white) {
  const float black = has_white ? 0 : std::ranges::min(values);
  const float range = has_white ? 1 : std::ranges::max(values) - black;
  std::vector<float> levels;
  for (const float value : values) levels.push_back(range > 0 ? (value - black) / range * 255 : 0);
  return levels;
}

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

class PictureWriter final : public AnswerWriter {
 public:
  PictureWriter(const Answers& all, const Path& folder)
      : form_(all.form), folder_(folder), digits_(fmt::to_string(all.names.count - 1).size()) {
    require_empty_folder(folder, ".csv or .h5");
    require_drawable();
    std::multiset<Path> plain;
    for (Path name : all.names.relative) plain.insert(name.replace_extension(".png"));
    std::set<Path> taken;
    for (const Path& name : all.names.relative) {
      const Path own = Path(name).replace_extension(".png");
      paths_.push_back(folder / (plain.count(own) == 1 ? own : Path(fmt::format("{}.png", name))));
      if (taken.insert(paths_.back()).second) continue;
      throw InputError("two inputs would both give {}; name the folder above both instead",
                       paths_.back());
    }
  }

  bool finish(const Tree& /*result*/) override { return false; }

  void add(const Answer& answer) override {
    if (answer.values.empty()) return;
    Picture picture{form_.shape[0], form_.shape[1]};
    if (form_.kind == AnswerKind::mask) {
      for (const int32_t label : form_.classes_in(answer.values))
        picture.values.push_back(static_cast<float>(label));
    } else {
      if (form_.kind == AnswerKind::map) require_map_in_range(answer.values);
      picture.channels = form_.shape[2];
      picture.values = grey_levels(answer.values, form_.has_white || form_.kind == AnswerKind::map);
    }
    write_png(path_of(answer.row), picture);
  }

 private:
  /// A dataset's rows go by their numbers.
  Path path_of(int64_t row) const {
    if (!paths_.empty()) return paths_[row];
    return folder_ /
           fmt::format("{}{}.png", std::string(digits_ - fmt::to_string(row).size(), '0'), row);
  }

  void require_drawable() const {
    const int64_t channels = form_.shape.back();
    std::string result;
    if (!form_.has_positions()) {
      result = form_.has_classes() ? "a score for each class" : "a list of numbers";
    } else if (form_.shape.size() != 3) {
      result =
          fmt::format("a volume of {}", format_shape({form_.shape.begin(), form_.shape.end() - 1}));
    } else if (form_.kind == AnswerKind::mask) {
      if (channels > 256) result = fmt::format("a mask with {} classes", channels);
    } else if (channels != 1 && channels != 3) {
      result = fmt::format("an image with {} channels", channels);
    }
    if (result.empty()) return;
    throw InputError(
        "-o {} asks for a folder of PNG files, but for each input this model predicts {}, which a "
        "PNG cannot hold; end -o in {}",
        folder_, result, form_.has_positions() ? ".h5" : ".csv or .h5");
  }

  const AnswerForm& form_;
  Path folder_;
  size_t digits_;
  std::vector<Path> paths_;  // One for each input file, and none for a dataset.
};

}  // namespace

std::unique_ptr<AnswerWriter> make_answer_writer(const Arguments& arguments, const AnswerForm& form,
                                                 const InputNames& names) {
  const Answers all{form, names, arguments.integer("top", 1, 1'000'000'000, 0)};
  if (all.top > 0 && !form.has_classes())
    throw InputError("--top is for models of classes; drop it");
  if (!arguments.has("output")) {
    if (arguments.has("json")) return std::make_unique<JsonWriter>(all);
    return std::make_unique<LineWriter>(all);
  }
  const Path output = arguments.text("output");
  const std::string ending = lowercase(output.extension().string());
  if (ending != ".csv" && ending != ".h5" && ending != ".hdf5")
    return std::make_unique<PictureWriter>(all, output);
  if (std::filesystem::exists(output) && !arguments.has("force")) {
    throw InputError("{} exists; choose another name, or pass --force", output);
  }
  if (ending == ".csv") return std::make_unique<CsvWriter>(all, output);
  return std::make_unique<ArrayWriter>(all, output);
}

}  // namespace convoy
