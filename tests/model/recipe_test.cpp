// The keys of Mixup, CutMix, RandAugment and erasing.
#include "convoy/job/section.h"
#include "convoy/model/model.h"
#include "support/sample_job.h"

using namespace convoy;

namespace {

const DataShape photo_data{{8, 8, 3}, DType::u8, 10};

/// The sample job with `keys` in [data.augment], from line 4 on.
JobSpec recipe_job(const std::string& keys) {
  JobSpec job = load_text(edited(":train\"", ":train\"\n[data.augment]\n" + keys));
  job.fix_schedule_steps(100);
  return job;
}

std::vector<std::string> op_names_of(const Program& program) {
  return transformed(program.nodes(), [](const Node& node) { return node.op->name(); });
}

struct RecipeRefusal {
  const char* keys;
  const char* found;
  const char* fix;
  DataShape data = photo_data;
};

}  // namespace

TEST_CASE("a recipe that cannot apply is reported with its line, the cause and the fix") {
  const DataShape table{{1, 1, 12}, DType::f32, 10};
  const std::vector<RecipeRefusal> refusals{
      {"mixup = 0.2", "number 0.2", "mixup = { alpha"},
      {"cutmix.alpha = -1", "-1", "from 0"},
      {"cutmix = {}", "1x1x12", "use mixup", table},
      {"erasing = {}", "1x1x12", "dropout", table},
      {"erasing.scale = [0.95, 1]", "8x8x3", "lower the scale"},
      {"erasing.value = \"noise\"", "'noise'", "random"},
      {"rand_augment.magnitude = 31", "31", "from 0 to 30"},
      {"rand_augment = {}", "volumes of 6x6x6x1", "remove it", {{6, 6, 6, 1}, DType::u16, 10}},
      {"rand_augment = {}", "8x8x4", "--channels 3", {{8, 8, 4}, DType::u8, 10}},
      {"rand_augment = {}", "float pixels", "white = 1", {{8, 8, 3}, DType::f32, 10}}};
  for (const RecipeRefusal& refusal : refusals) {
    INFO(refusal.keys);
    JobSpec job = recipe_job(refusal.keys);
    CHECK_THROWS_WITH(build_model(job, refusal.data),
                      mentions("job.toml:4") && mentions(refusal.found) && mentions(refusal.fix));
  }
}

TEST_CASE("a recipe changes the training program in its order, and never the evaluation") {
  JobSpec plain_job = recipe_job("");
  JobSpec job = recipe_job("mixup = {}\ncutmix = {}\nerasing = {}\nrand_augment = {}");
  const Graph plain = build_model(plain_job, photo_data).graph;
  const Graph graph = build_model(job, photo_data).graph;
  CHECK(op_names_of(graph.eval) == op_names_of(plain.eval));
  CHECK_THAT(join(op_names_of(graph.phases.at(0).program), " "),
             Catch::Matchers::StartsWith(
                 "load_images rand_augment rand_augment load_images erase mix_images"));
}

TEST_CASE("mixing that is turned off leaves the program as it is") {
  JobSpec plain_job = recipe_job("");
  JobSpec job = recipe_job("mixup.alpha = 0\ncutmix.p = 0");
  CHECK(op_names_of(build_model(job, photo_data).graph.phases.at(0).program) ==
        op_names_of(build_model(plain_job, photo_data).graph.phases.at(0).program));
}
