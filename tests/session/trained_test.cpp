// Using trained models through the library, with no command line.
#include <cmath>

#include "convoy/convert/convert.h"
#include "convoy/io/image/pictures.h"
#include "convoy/session/compare.h"
#include "convoy/session/evaluate.h"
#include "convoy/session/export.h"
#include "convoy/session/inspect.h"
#include "convoy/session/predict.h"
#include "convoy/session/sample.h"
#include "convoy/session/train.h"
#include "support/catch.h"
#include "support/home.h"

namespace convoy {
namespace {

const DeviceOptions one_cpu_thread{"cpu", 1};

/// Gives each operation a session of its own.
template <class Result, class Options>
Result in_session(Result (*operation)(Session&, const Options&),
                  const std::type_identity_t<Options>& options) {
  Session session;
  return operation(session, options);
}

struct TinyRun : ScratchHome {
  /// Trains for 40 steps on data.h5, and returns the run.
  ModelOptions trained(const std::string& task, const std::string& layers) const {
    write_file(folder / "job.toml", fmt::format(R"(
      data = {{ train = "data.h5:train" }}
      task = {{ {} }}
      networks.model.layers = [{}]
      optimizer = {{ type = "adam", lr = 0.1 }}
      train = {{ steps = 40, batch = 4 }}
      resources = {{ device = "cpu", threads = 1 }})",
                                                task, layers));
    return {in_session(train, {{.file = folder / "job.toml", .run_dir = folder / "run"}}).folder};
  }
};

/// Four images that are bright on the left, and four that are bright on the right.
struct Pictures : TinyRun {
  Pictures() {
    for (int i = 0; i < 4; ++i) {
      const auto level = static_cast<float>(200 + 10 * i);
      write_png(images / fmt::format("left/{}.png", i), {2, 2, 1, {level, 0, level, 0}});
      write_png(images / fmt::format("right/{}.png", i), {2, 2, 1, {0, level, 0, level}});
    }
    convert({.source = images, .output = folder / "data.h5"});
  }

  ModelOptions classifier() const {
    return trained(R"(type = "classify")",
                   R"({ type = "flatten" }, { type = "dense", units = 2 })");
  }

  Path images = folder / "images";
};

TEST_CASE_METHOD(Pictures,
                 "evaluate scores the data that it is given, and knows the training data") {
  const ModelOptions model = classifier();
  const EvaluateResult result =
      in_session(evaluate, {model, one_cpu_thread, folder / "data.h5:train"});
  CHECK(result.weights.step == 40);
  CHECK(result.is_training_data);
  CHECK(result.metrics.at("samples").integer() == 8);
  CHECK(result.metrics.at("accuracy").real() == 1);
  CHECK(to_json(to_tree(result).at("confusion")) == "[[4,0],[0,4]]");
  CHECK_THROWS_WITH(in_session(evaluate, {model, one_cpu_thread}),
                    mentions("no eval or test data"));
}

TEST_CASE_METHOD(Pictures, "predict hands on each good input in order, and can skip the others") {
  write_file(images / "left/broken.png", "not a picture");
  PredictOptions options{classifier(), one_cpu_thread, {images}};
  Session refused;
  CHECK_THROWS_WITH(predict(refused, options), mentions("broken.png"));

  options.skip_bad = true;
  options.output = folder / "p.csv";
  std::vector<int64_t> rows;
  Session session;
  const PredictResult result = predict(
      session, options,
      [&](const std::string& input, const PredictionForm& form, const Prediction& prediction) {
        rows.push_back(prediction.row);
        CHECK(form.metric_names[best_classes(prediction, 1)[0]] ==
              Path(input).parent_path().filename());
      });
  CHECK(rows == std::vector<int64_t>{0, 1, 2, 3, 5, 6, 7, 8});
  CHECK(result.samples == 8);
  CHECK(result.skipped == 1);
  CHECK(std::ranges::count(read_file(options.output, 1 << 20), '\n') == 9);
}

TEST_CASE_METHOD(Pictures, "an export scores as its run does, and replaces only earlier exports") {
  const ModelOptions run = classifier();
  ExportOptions options{.source = run.source, .output = folder / "m.safetensors"};
  write_file(options.output, "something else");
  CHECK_THROWS_WITH(export_model(options), mentions("not an earlier export"));
  options.force = true;
  const ExportResult result = export_model(options);
  CHECK(result.tensors == 2);

  const auto checkpoint = std::get<CheckpointDescription>(inspect({{.file = result.model}}));
  CHECK(result.weights_hash == checkpoint.header.weights_hash);
  const auto metrics_of = [&](const ModelOptions& model) {
    return to_json(in_session(evaluate, {model, one_cpu_thread, folder / "data.h5:train"}).metrics);
  };
  CHECK(metrics_of({result.file}) == metrics_of(run));
}

TEST_CASE_METHOD(Pictures, "sample draws a grid, or a file for each picture") {
  const ModelOptions model =
      trained(R"(type = "autoencoder")", R"({ type = "conv", channels = 1, kernel = 1 })");
  SampleOptions options{
      .model = model, .device = one_cpu_thread, .count = 2, .output = folder / "grid.png"};
  CHECK(in_session(sample, options).samples == 2);
  // Each of the two lines has an input, and then the network's picture of it.
  const Picture grid = read_picture(options.output);
  REQUIRE(Shape{grid.height, grid.width} == Shape{10, 10});

  options.output = folder / "each";
  in_session(sample, options);
  const std::vector<float> second = read_picture(options.output / "1.png").values;
  CHECK(second == std::vector{grid.values[66], grid.values[67], grid.values[76], grid.values[77]});
  options.prompt = "to be";
  CHECK_THROWS_WITH(in_session(sample, options), mentions("--prompt is for language models"));
}

TEST_CASE_METHOD(TinyRun, "sample continues a prompt with the text that was learnt") {
  std::string text;
  for (int i = 0; i < 100; ++i) text += "abç";
  write_file(folder / "text.txt", text);
  convert({.source = folder / "text.txt", .output = folder / "data.h5"});
  const ModelOptions model =
      trained(R"(type = "language_model", sequence_length = 4)",
              R"({ type = "embedding", units = 4 }, { type = "dense", units = 3 })");
  SampleOptions options{
      .model = model, .device = one_cpu_thread, .count = 5, .prompt = "ab", .temperature = 0};
  CHECK(to_tree(in_session(sample, options)).at("text").text() == "abçabça");
  options.prompt = "x";
  CHECK_THROWS_WITH(in_session(sample, options),
                    mentions("--prompt: 'x' is not in the vocabulary"));
}

TEST_CASE_METHOD(Pictures, "compare gives PSNR for a pair, and the mean for two folders") {
  const auto pair =
      std::get<ImageScores>(in_session(compare, {images / "left/0.png", images / "left/1.png"}));
  CHECK(pair[0] == Approx(10 * std::log10(255 * 255 / 50.0)));
  CHECK(std::isnan(pair[1]));  // The window of SSIM does not fit.
  const auto folders =
      std::get<FolderScores>(in_session(compare, {images / "left", images / "right"}));
  CHECK(folders.pairs.size() == 4);
  CHECK(folders.means[0] == Approx(5 * std::log10(std::pow(255, 4) / (200.0 * 210 * 220 * 230))));
}

}  // namespace
}  // namespace convoy
