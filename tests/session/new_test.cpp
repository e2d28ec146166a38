// What `new` chooses for a dataset and a device.
#include "convoy/session/new.h"

#include "convoy/session/plan.h"
#include "project.h"

using namespace convoy;

namespace {

struct NewProject : Project {
  Tree drafted() const { return parse_toml(new_job(options).job, "the draft"); }

  NewOptions options{.template_name = "fashion", .data = folder / "d.h5", .device = "cpu"};
};

}  // namespace

TEST_CASE_METHOD(NewProject, "the splits, the normalisation and the batch follow the data") {
  const Tree draft = drafted();
  for (const auto& [key, split] :
       {std::pair("train", "train"), {"eval", "val"}, {"test", "test"}}) {
    CHECK(draft.at("data").at(key).text() == fmt::format("{}:{}", options.data, split));
  }
  CHECK(draft.at("data").at("mean").items().at(0).real() == Approx(0.5).margin(0.02));
  CHECK(draft.at("train").at("batch").integer() == 128 / 8);
}

TEST_CASE_METHOD(NewProject, "a written job can be planned, and is replaced only by force") {
  options.output = folder / "new.toml";
  const NewResult result = new_job(options);
  CHECK(read_file(options.output) == result.job);
  CHECK_THAT(result.job, mentions("\"d.h5:train\""));  // The two can move together.
  const PlanResult planned = plan({.job = {.file = options.output}});
  CHECK(planned.parameters == result.parameters);
  CHECK(planned.layers.back().shape == Shape{3});

  CHECK_THROWS_WITH(new_job(options), mentions("pass --force"));
  options.force = true;
  CHECK(new_job(options).job == result.job);
}

TEST_CASE_METHOD(NewProject, "each rank gets a micro-batch, if the batch allows it") {
  options.template_name = "autoencoder";
  options.ranks = 4;
  CHECK(drafted().at("train").at("micro_batch").integer() == 4);
  options.ranks = 17;
  CHECK_THROWS_WITH(drafted(), mentions("gives work to at most 16 ranks"));
  options.template_name = "fashion";
  CHECK_THROWS_WITH(drafted(), mentions("at most 2 ranks, since batch norm"));
}

TEST_CASE_METHOD(NewProject, "the precision suits the card") {
  CHECK_FALSE(drafted().at("train").has("precision"));
  options.device = "cuda";
  for (const auto& [card, precision] : {std::pair("v100", "fp16"), {"a100", "bf16"}}) {
    options.gpu_type = card;
    CHECK(drafted().at("train").at("precision").text() == precision);
  }
  CHECK(new_job(options).most_ranks == 1);
}
