// The forms of predictions, and the files that they are written to.
#include <cmath>

#include "convoy/eval/prediction.h"
#include "convoy/io/hdf5/h5.h"
#include "convoy/io/image/pictures.h"
#include "support/catch.h"
#include "support/scratch.h"

namespace convoy {
namespace {

using Kind = PredictionForm::Kind;
using NameList = std::vector<std::string>;

/// The form of a model whose output for one sample has that `shape`.
PredictionForm form_of(Kind kind, Shape shape, const NameList& classes = {}) {
  Graph graph;
  shape.insert(shape.begin(), 1);
  graph.eval.output(output::prediction, graph.eval.feed("x", {shape}));
  return {kind, graph, classes};
}

std::vector<double> metrics_of(const PredictionForm& form, const std::vector<float>& values) {
  return form.metrics_of({.values = values});
}

TEST_CASE("logits become probabilities, for one class or for each on its own") {
  const float odds = std::log(3.0F);
  const PredictionForm one = form_of(Kind::one_class, {2}, {"cat"});
  CHECK(one.metric_names == NameList{"cat", "1"});
  CHECK(metrics_of(one, {0, odds})[1] == Approx(0.75));
  CHECK(metrics_of(one, {1000, 1000}) == std::vector{0.5, 0.5});
  const std::vector<double> each = metrics_of(form_of(Kind::any_classes, {2}), {0, odds});
  CHECK(each[0] == 0.5);
  CHECK(each[1] == Approx(0.75));
}

TEST_CASE("a mask is summed up by its classes' shares, and a map by its mean") {
  const PredictionForm mask = form_of(Kind::mask, {2, 2, 2});
  const std::vector<uint16_t> classes{0, 1, 1, 1};
  CHECK(mask.metrics_of({.classes = classes}) == std::vector{0.25, 0.75});
  CHECK(metrics_of(form_of(Kind::map, {1, 2, 1}), {1, 4}) == std::vector{2.5});
  CHECK(form_of(Kind::values, {2}, {"a", "b"}).metric_names == NameList{"a", "b"});
  CHECK(form_of(Kind::values, {2}, {"a"}).metric_names == NameList{"value_0", "value_1"});
}

TEST_CASE("the best classes come first, and a tie goes to the lower number") {
  const Prediction prediction{.metrics = {0.1, 0.4, 0.1, 0.4}};
  CHECK(best_classes(prediction, 3) == std::vector{1, 3, 0});
  CHECK(best_classes(prediction, 9).size() == 4);
}

struct Writing {
  /// An empty row stands for an input that was skipped.
  void write(WriterOptions options, const PredictionForm& form,
             const std::vector<std::vector<float>>& rows) {
    options.output = folder / options.output;
    names.count = std::ssize(rows);
    const auto writer = make_prediction_writer(options, form, names);
    for (int64_t row = 0; row < names.count; ++row) {
      writer->add({row, rows[row], metrics_of(form, rows[row])});
    }
    if (options.output.has_extension() && !options.force) CHECK_FALSE(exists(options.output));
    writer->finish();
  }

  std::string text_of(const Path& name) const { return read_file(folder / name, 1 << 20); }

  ScratchFolder folder;
  InputNames names;
  PredictionForm pets = form_of(Kind::one_class, {2}, {"cat", "=dog"});
};

TEST_CASE_METHOD(Writing, "CSV leaves out skipped inputs, and holds no formulas") {
  names.recorded = {"a \"1\".png", "b.png", "c.png"};
  write({"p.csv"}, pets, {{0, 0}, {}, {-200, 0}});
  CHECK(text_of("p.csv") ==
        "file,class,probability,\"probability(cat)\",\"probability(=dog)\"\n"
        "\"a \"\"1\"\".png\",\"cat\",0.5,0.5,0.5\n"
        "\"c.png\",\"'=dog\",1,0,1\n");

  names.recorded.clear();
  CHECK_THROWS_WITH(write({"p.csv"}, pets, {{0, 0}}), mentions("--force"));
  write({.output = "p.csv", .top = 5, .force = true}, pets, {{-200, 0}});
  CHECK(text_of("p.csv") ==
        "file,class,probability,class_2,probability_2\n"
        "\"row 0\",\"'=dog\",1,\"cat\",0\n");
}

TEST_CASE_METHOD(Writing, "HDF5 has a row for every input, and marks the skipped ones") {
  write({.output = "p.h5", .step = 40}, pets, {{}, {1, 2}});
  const h5::File file = h5::File::open(folder / "p.h5");
  CHECK(file.attribute("step").integer() == 40);
  CHECK(to_json(file.array("names").read_list()) == R"(["row 0","row 1"])");
  CHECK(to_json(file.array("labels").read_list()) == "[-1,1]");
  CHECK(to_json(file.array("logits").read_list()) == "[null,null,1.0,2.0]");
}

TEST_CASE_METHOD(Writing, "pictures are written under their inputs' names") {
  names.relative = {"x/a.jpg", "b.jpg", "b.tif"};
  const std::vector<float> values{1, 0};
  write({"maps"}, form_of(Kind::map, {1, 2, 1}), {values, values, values});
  CHECK(list_pictures(folder / "maps") == std::vector<Path>{"b.jpg.png", "b.tif.png", "x/a.png"});
  CHECK(read_picture(folder / "maps/x/a.png").values == std::vector<float>{255, 0});
}

TEST_CASE_METHOD(Writing, "a map is drawn from 0 to 1, and what a PNG cannot hold is refused") {
  const PredictionForm map = form_of(Kind::map, {1, 2, 1});
  write({"maps"}, map, {{0.2F, 1.2F}});
  CHECK(read_picture(folder / "maps/0.png").values == std::vector<float>{51, 255});
  CHECK_THROWS_WITH(write({"maps"}, map, {{0, 1}}), mentions("not an empty folder"));
  CHECK_THROWS_WITH(write({"wide"}, map, {{0, 9}}), mentions("runs from 0.00 to 9.00"));
  CHECK_THROWS_WITH(write({"pets"}, pets, {{0, 1}}), mentions("a score for each class"));
}

}  // namespace
}  // namespace convoy
