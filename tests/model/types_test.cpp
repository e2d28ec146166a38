// The tables of tasks and optimizers.
#include <algorithm>

#include "convoy/model/templates.h"
#include "support/sample_job.h"

using namespace convoy;

namespace {

using Words = std::vector<std::string>;

TaskSpec task_of(const char* name, const std::vector<Override>& overrides = {}) {
  return load_job(Path(CONVOY_SOURCE_DIR "/jobs") / name, overrides).task;
}

std::string resolved_table(const char* table, const Words& settings) {
  return inline_toml(load_text(sample_job, settings).resolved.at(table));
}

UpdateRulePtr optimizer_of(const char* type, const char* keys) {
  return make_optimizer(type, parse_toml(keys, "keys"));
}

Tree fitted(const char* name, const Shape& image, int64_t rows, int64_t outputs) {
  Tree job = parse_toml(read_file(Path(CONVOY_SOURCE_DIR "/jobs") / name, 1 << 20), name);
  const Tree statistics = parse_toml("mean = [0.12345]\nstd = [0.0]", "statistics");
  fit_template(
      job,
      {.name = "d.h5", .rows = rows, .image = image, .outputs = outputs, .statistics = statistics});
  return job;
}

}  // namespace

TEST_CASE("a task says what it reads, predicts and is judged by") {
  const TaskSpec tags = load_text(sample_job, {"task.multi_label=true"}).task;
  CHECK(tags.content.kind == RowContent::Kind::targets);
  CHECK(tags.content.unit_targets);
  CHECK(tags.prediction == PredictionKind::any_classes);
  CHECK(tags.default_metric == "average_precision");

  const TaskSpec masks = load_text(sample_job, {"task.type=segment", "task.ignore_index=9"}).task;
  CHECK(masks.content.ignored == 9);
  CHECK(masks.predicts_classes());

  const TaskSpec text = load_text(sample_job, {"task.type=language_model"}).task;
  CHECK(text.reads_text());
  CHECK(text.prediction == PredictionKind::none);

  const TaskSpec holes = task_of("inpaint-captions.toml");
  CHECK(holes.content.kind == RowContent::Kind::captions);
  CHECK(holes.default_metric == "reconstruction");
  CHECK(holes.has_optimizer_per_network);
  REQUIRE(holes.networks.size() == 2);
  CHECK(holes.networks[0].side_inputs.at(0).name == "captions");
  CHECK(holes.networks[1].side_inputs.empty());
}

TEST_CASE("a task and an optimizer write their defaults into the resolved job") {
  CHECK(resolved_table("task", {}) ==
        R"({ type = "classify", label_smoothing = 0.0, multi_label = false })");
  CHECK(resolved_table("task", {"task.type=regress"}) == R"({ type = "regress", loss = "l2" })");
  CHECK_THAT(resolved_table("optimizer", {"optimizer.type=rmsprop"}),
             mentions("lr = 0.01, weight_decay = 0.0, alpha = 0.99, eps = 1e-08, momentum = 0.0, "
                      "centered = false, clip_norm = 0.0"));
}

TEST_CASE("keys that only affect evaluation may change on a resume") {
  const Tree recorded = parse_toml(load_text(sample_job, {"task.top_k=2"}).to_toml(), "run");
  CHECK(differences_from_record(recorded, load_text(sample_job, {"task.auroc=true"})).empty());
  CHECK(differences_from_record(recorded, load_text(sample_job, {"task.label_smoothing=0.5"})) ==
        Words{"task.label_smoothing was 0.0 and is now 0.5"});
}

TEST_CASE("messages know the types and their keys") {
  const auto load = [](const char* setting) { load_text(sample_job, {setting}); };
  CHECK_THROWS_WITH(load("task.type=x"), mentions("autoencoder, classify, gan, inpaint"));
  CHECK_THROWS_WITH(load("task.beta=1"), mentions("remove it, or use \"vae\""));
  CHECK_THROWS_WITH(load("optimizer.alpha=1"), mentions("remove it, or use \"rmsprop\""));
  CHECK_THROWS_WITH(load("optimizer.betas=[1, 0]"),
                    mentions("--set optimizer.betas") && mentions("below 1"));
  CHECK_THROWS_WITH(load("train.nesterov=true"), mentions("it belongs under [optimizer]"));
  CHECK_THROWS_WITH(load("task.batch=1"), mentions("it belongs under [train]"));
}

TEST_CASE("an optimizer keeps only the state that its keys need") {
  CHECK(make_optimizer("sgd")->state_names().empty());
  CHECK(optimizer_of("sgd", "momentum = 0.9")->state_names() == Words{"momentum_buffer"});
  CHECK(make_optimizer("adamw")->state_names() == Words{"exp_avg", "exp_avg_sq"});
  CHECK(optimizer_of("rmsprop", "momentum = 0.5\ncentered = true")->state_names() ==
        Words{"square_avg", "grad_avg", "momentum_buffer"});
}

TEST_CASE("optimizers share a command only if they do the same") {
  const UpdateRule::Key adam = make_optimizer("adam")->key();
  CHECK(optimizer_of("adam", "eps = 1e-8")->key() == adam);
  CHECK(optimizer_of("adam", "eps = 1e-7")->key() != adam);
  CHECK(optimizer_of("adam", "betas = [0.9, 0.99]")->key() != adam);
  CHECK(optimizer_of("adamw", "weight_decay = 0")->key() != adam);
}

TEST_CASE("each task fits its templates to the data") {
  const Tree small = fitted("cifar10.toml", {32, 32, 1}, 256, 7);
  const Tree usual = fitted("cifar10.toml", {32, 32, 1}, 50'000, 7);
  CHECK(small.at("networks").at("model").at("layers").items().back().at("units").integer() == 7);
  CHECK(inline_toml(small.at("data").at("mean")) == "[0.123]");
  CHECK(inline_toml(small.at("data").at("std")) == "[1.0]");
  CHECK(small.at("train").at("batch").integer() == 32);
  CHECK(small.at("optimizer").at("lr").real() < usual.at("optimizer").at("lr").real());

  const Tree holes = fitted("inpaint.toml", {40, 70, 1}, 1000, 0);
  CHECK(inline_toml(holes.at("data").at("augment").at("crop")) == "[32, 64]");
  CHECK_FALSE(holes.at("task").has("box"));
  CHECK_THROWS_WITH(fitted("inpaint.toml", {8, 8, 1}, 1000, 0), mentions("sides of 16 or more"));
}
