#include <cstdlib>

#include "convoy/base/error.h"
#include "support/sample_job.h"

using namespace convoy;

namespace {

const std::string& job_with_blocks() {
  static const std::string text =
      edited(R"({ type = "batch_norm" },)",
             R"({ type = "twice", width = 6, repeat = 2, name = "b" },)") +
      R"(
[blocks.unit]
defaults = { size = 3 }
layers = [
  { type = "conv", channels = "$width", kernel = "$size", name = "conv" },
  { type = "add", from = ["conv", "input"] },
]
[blocks.twice]
layers = [{ type = "unit", width = "$width" }, { type = "unit", width = 7, size = 1 }]
)";
  return text;
}

std::vector<std::string> changes(const JobSpec& a, const JobSpec& b) {
  return differences_in_result(parse_toml(a.to_toml(), "a"), parse_toml(b.to_toml(), "b"));
}

}  // namespace

TEST_CASE("defaults are PyTorch's and the documented ones") {
  const JobSpec job = load_text(sample_job);
  CHECK(job.name == "job");
  CHECK(job.data.train.parts[0].file.is_absolute());
  CHECK(job.data.train.parts[0].file.filename() == "d.h5");
  CHECK(job.data.train.parts[0].split == "train");
  CHECK(job.networks[0].optimizer.lr == 1e-3);
  CHECK(job.networks[0].optimizer.table.at("betas").items().at(1).real() == 0.999);
  CHECK(job.train.micro_batch == 32);
  CHECK(job.train.checkpoint_seconds == 600);
  CHECK(job.networks[0].layers[2].name == "2");
  CHECK(load_text(sample_job, {"train.batch=100"}).train.micro_batch == 25);
  const JobSpec adamw = load_text(sample_job, {"optimizer.type=adamw"});
  CHECK(adamw.networks[0].optimizer.table.at("weight_decay").real() == 0.01);
}

TEST_CASE("a mistake is reported with its file, its line, what was found and the fix") {
  const std::vector<Mistake> mistakes{
      {"epochs = 3", "epoch = 3", "job.toml:16", "'epoch'", "did you mean 'epochs'"},
      {"[optimizer]", "[optimiser]", "job.toml:12", "'optimiser'", "did you mean 'optimizer'"},
      {"\"adam\"", "\"adam\"\nlearning_rate = 1", "job.toml:14", "'learning_rate'", "'lr'"},
      {"\"adam\"", "\"adam\"\nmomentum = 0.9", "job.toml:14", "'momentum'", "remove it"},
      {"\"adam\"", "\"adma\"", "job.toml:13", "'adma'", "did you mean 'adam'"},
      {"\"adam\"", "adam", "job.toml:13", "not valid TOML", "quotes"},
      {"\"adam\"", "\"adam\"\nlr = nan", "job.toml:14", "nan", "at least 0"},
      {"batch = 96", "batch = \"96\"", "job.toml:17", "the string \"96\"", "without quotes"},
      {"batch = 96", "batch = 9.5", "job.toml:17", "9.5", "whole number"},
      {"batch = 96", "batch = 0", "job.toml:17", "the number 0", "from 1 to"},
      {"batch = 96", "", "job.toml:15", "'batch' is missing", "add batch ="},
      {"batch = 96", "batch = 96\nmicro_batch = 36", "job.toml:18", "36", "such as 32"},
      {"batch = 96", "batch = 96\nsteps = 5", "job.toml:18", "both", "keep one"},
      {"batch = 96", "batch = 96\ncheckpoint_every = \"10\"", "job.toml:18", "'10'", "90m"},
      {"batch = 96", "batch = 96\nprecision = \"fp8\"", "job.toml:18", "fp8", "fp16"},
      {"data/d", "${CONVOY_UNSET}/d", "job.toml:2", "${CONVOY_UNSET}", "export it"},
      {"\"flatten\"", "\"flatten\", from = \"head\"", "job.toml:8", "'head'", "earlier layer"},
      {"\"flatten\"", "\"flatten\", from = 0", "job.toml:7", "no later layer reads", "remove it"},
      {"\"flatten\"", "\"flatten\", name = \"head\"", "job.toml:9", "'head' is taken", "rename"},
      {"[data]", "format_version = 2\n[data]", "job.toml:1", "format 2", "newer convoy"}};
  for (const Mistake& mistake : mistakes) {
    INFO(mistake.to);
    CHECK_THROWS_AS(load_text(edited(mistake.from, mistake.to)), InputError);
    CHECK_THROWS_WITH(load_text(edited(mistake.from, mistake.to)),
                      mentions(mistake.place) && mentions(mistake.found) && mentions(mistake.fix));
  }
}

TEST_CASE("a job as people save it reads like the clean one") {
  std::string saved = "\xEF\xBB\xBF" + edited("\"adam\"", "\"Adam\"\nlr = 1");
  for (size_t at = 0; (at = saved.find('\n', at)) != std::string::npos; at += 2)
    saved.insert(at, "\r");
  CHECK(changes(load_text(saved), load_text(sample_job, {"optimizer.lr=1.0"})).empty());
}

TEST_CASE("--set takes TOML, bare words and layer names") {
  setenv("CONVOY_SCRATCH", "/scratch", 1);
  const JobSpec job = load_text(
      sample_job, {"train.steps=7", "data.mean=[0.5, 0.25]", "networks.model.head.units=3",
                   "networks.model.0.kernel=5", "data.eval=${CONVOY_SCRATCH}/e#1.h5:val",
                   "data.test=t.h5", "resources.walltime=12:00:00", "optimizer.model.lr=0.5"});
  CHECK(job.train.steps == 7);
  CHECK(job.train.epochs == 0);
  CHECK(job.data.mean == std::vector{0.5, 0.25});
  CHECK(job.networks[0].layers[3].table.at("units").integer() == 3);
  CHECK(job.networks[0].layers[0].table.at("kernel").integer() == 5);
  CHECK(job.data.eval->parts[0].file == "/scratch/e#1.h5");
  CHECK(job.data.test->parts[0].file == std::filesystem::current_path() / "t.h5");
  CHECK(job.resolved.at("resources").at("walltime").text() == "12:00:00");
  CHECK(job.networks[0].optimizer.lr == 0.5);

  CHECK_THROWS_WITH(load_text(sample_job, {"train.sed=1"}),
                    mentions("--set train.sed=1") && mentions("'seed'"));
  CHECK_THROWS_WITH(load_text(sample_job, {"networks.model.haed.units=1"}),
                    mentions("did you mean 'head'"));
  CHECK_THROWS_WITH(load_text(sample_job, {"train.batch.size=1"}), mentions("not a table"));
}

TEST_CASE("training data may be a list, whose files may move") {
  const JobSpec job =
      load_text(edited(R"("data/d.h5:train")",
                       R"(["a.h5:x", { file = "b*.h5", layout = "NCWH", first_label = 1 }])"));
  REQUIRE(job.data.train.parts.size() == 2);
  CHECK(job.data.train.parts[0].split == "x");
  CHECK(job.data.train.parts[1].file.filename() == "b*.h5");
  CHECK(job.data.train.parts[1].layout == "ncwh");
  CHECK(job.data.train.parts[1].first_label == 1);
  CHECK(changes(job, load_text(edited("a.h5", "moved.h5", job.to_toml()))).empty());
  CHECK(changes(job, load_text(edited("first_label = 1", "first_label = 2", job.to_toml()))) ==
        std::vector<std::string>{"data.train.1.first_label was 1 and is now 2"});

  CHECK_THROWS_WITH(load_text(sample_job, {"data.train=[]"}), mentions("lists no files"));
  CHECK_THROWS_WITH(load_text(sample_job, {"data.train=[{synthetic = [1, 1, 1]}]"}),
                    mentions("only files"));
  CHECK_THROWS_WITH(load_text(sample_job, {"data.train={file = 'a.h5', layout = 'last'}"}),
                    mentions("unknown layout 'last'"));
}

TEST_CASE("a fold is held out, also when the resolved job is given another") {
  const JobSpec job = load_text(sample_job, {"data.train=d.h5", "data.fold=2"});
  CHECK(job.data.train.parts[0].split == "not-fold2");
  CHECK(job.data.eval.value_or(SourceSpec()).parts.at(0).split == "fold2");
  CHECK(job.train.select_by == "accuracy");
  const JobSpec other = load_text(job.to_toml(), {"data.fold=0"});
  CHECK(other.data.train.parts[0].split == "not-fold0");
  CHECK(changes(job, other) == std::vector<std::string>{"data.fold was 2 and is now 0"});

  CHECK_THROWS_WITH(load_text(sample_job, {"data.fold=2"}), mentions("as just the file"));
  CHECK_THROWS_WITH(load_text(job.to_toml(), {"data.eval=e.h5"}), mentions("remove 'eval'"));
}

TEST_CASE("the staging folder is expanded only when it is asked for") {
  unsetenv("CONVOY_NODE_DISK");
  const JobSpec job = load_text(sample_job, {"data.stage=${CONVOY_NODE_DISK}/x"});
  CHECK(changes(load_text(sample_job), job).empty());
  CHECK_THROWS_WITH(stage_folder(job.data), mentions("${CONVOY_NODE_DISK} is not set"));
  setenv("CONVOY_NODE_DISK", "/local", 1);
  CHECK(stage_folder(load_text(job.to_toml()).data) == "/local/x");
  CHECK_THAT(job.to_toml(), mentions("${CONVOY_NODE_DISK}/x"));

  CHECK(load_text(sample_job, {"data.stage=false"}).data.stage.is(Tree::Kind::null));
  CHECK_THROWS_WITH(load_text(sample_job, {"data.stage=here"}), mentions("an absolute path"));
}

TEST_CASE("blocks nest, repeat, and take arguments") {
  const JobSpec job = load_text(job_with_blocks(), {"networks.model.b.1.0.conv.kernel=9"});
  const std::vector<LayerSpec>& layers = job.networks[0].layers;
  REQUIRE(layers.size() == 11);
  CHECK(layers[1].name == "b.0.0.conv");
  CHECK(layers[1].table.at("channels").integer() == 6);
  CHECK(layers[1].table.at("kernel").integer() == 3);
  CHECK(layers[3].table.at("kernel").integer() == 1);
  CHECK(layers[5].table.at("kernel").integer() == 9);
  CHECK(layers[2].inputs == std::vector{1, 0});
  CHECK(layers[6].inputs == std::vector{5, 4});
  CHECK(layers[9].inputs == std::vector{8});

  const auto broken = [](const char* from, const char* to) {
    load_text(edited(from, to, job_with_blocks()));
  };
  CHECK_THROWS_WITH(broken("width = 6", "widht = 6"), mentions("did you mean 'width'"));
  CHECK_THROWS_WITH(broken("width = 6, ", ""), mentions("'width' is missing"));
  CHECK_THROWS_WITH(broken("\"unit\", width = 7", "\"twice\", width = 7"),
                    mentions("twice > twice"));
  CHECK_THROWS_WITH(broken("repeat = 2", "repeat = 9999"), mentions("more than 10000 layers"));
}

TEST_CASE("a block takes several inputs by name, and a repeat replaces only the first") {
  const std::string text =
      edited(R"({ type = "flatten" },)",
             R"({ type = "mix", from = [1, 0], repeat = 2 }, { type = "flatten" },)") +
      R"(
[blocks.mix]
inputs = ["x", "skip"]
layers = [{ type = "relu" }, { type = "add", from = [0, "skip", "x"] }]
)";
  const JobSpec job = load_text(text);
  const std::vector<LayerSpec>& layers = job.networks[0].layers;
  CHECK(layers.at(2).inputs == std::vector{1});
  CHECK(layers.at(3).inputs == std::vector{2, 0, 1});
  CHECK(layers.at(5).inputs == std::vector{4, 0, 3});
  CHECK(changes(job, load_text(job.to_toml())).empty());

  const auto broken = [&](const char* from, const char* to) { load_text(edited(from, to, text)); };
  CHECK_THROWS_WITH(broken("from = [1, 0]", "from = 1"),
                    mentions("job.toml:8") && mentions("has 2 inputs (x, skip), but is given 1"));
  CHECK_THROWS_WITH(broken(R"(["x", "skip"])", R"(["x", "x"])"), mentions("each input once"));
  CHECK_THROWS_WITH(broken(R"("skip", "x"])", R"("input"])"), mentions("is named 'input'"));
}

TEST_CASE("the resolved job reads back as itself, and shows what changed") {
  const JobSpec job =
      load_text(job_with_blocks(), {"data.train=a \"b\"/$${c}\\é.h5", "optimizer.lr=1e-5"});
  CHECK(job.data.train.parts[0].file.filename() == "${c}\\é.h5");
  const JobSpec again = load_text(job.to_toml());
  CHECK(again.data.train.parts[0].file == job.data.train.parts[0].file);
  CHECK(again.networks[0].layers[6].inputs == job.networks[0].layers[6].inputs);
  CHECK(changes(job, again).empty());

  CHECK(changes(job, load_text(job.to_toml(), {"train.steps=9", "resources.threads=2"})).empty());
  CHECK(changes(job, load_text(job.to_toml(), {"train.seed=9"})) ==
        std::vector<std::string>{"train.seed was 0 and is now 9"});
}
