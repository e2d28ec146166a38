// Time, requests, other numbers of ranks, and the settings for a GPU.
#include "convoy/fit/forecast.h"

#include "support/home.h"
#include "synthetic_job.h"

using namespace convoy;

namespace {

struct ForecastFixture : ScratchHome {
  Forecast forecast(int64_t first_step = 0) const {
    return make_forecast(job, {site, layout}, first_step);
  }

  SyntheticJob job;
  Site site{.name = "test", .scheduler = "slurm"};
  Layout layout;
};

}  // namespace

TEST_CASE_METHOD(ForecastFixture, "the time follows the steps that are left, and the rates") {
  const double whole = forecast().seconds;
  CHECK(forecast(500).seconds == Approx(whole / 2).epsilon(0.02));
  site.rates.cpu_flops *= 2;
  site.rates.cpu_bandwidth *= 2;
  CHECK(forecast().seconds == Approx(whole / 2).epsilon(0.02));
}

TEST_CASE_METHOD(ForecastFixture, "a measurement counts only for its own layout and site") {
  const Forecast modelled = forecast();
  CHECK_FALSE(modelled.basis);
  record_measurement(modelled.fit.work.signature,
                     {.site = "test", .host = "n7", .command = "bench", .timings = {1, 10}});
  const Forecast measured = forecast();
  CHECK(measured.seconds == Approx(1000 * 10).epsilon(0.01));
  CHECK(describe_basis(measured) == "measured by bench on n7");

  layout.threads = 2;
  CHECK_FALSE(forecast().basis);
  CHECK(forecast().measurements.size() == 1);
  site.name = "other";
  CHECK(forecast().measurements.empty());
}

TEST_CASE_METHOD(ForecastFixture, "a run that is longer than the site allows takes several jobs") {
  const Forecast whole = forecast();
  CHECK(whole.jobs == 1);
  CHECK(static_cast<double>(whole.request.walltime) > whole.seconds);
  CHECK(whole.request.node_memory > total_of(whole.fit.footprint.host));

  site.max_walltime = std::floor(whole.seconds / 3);
  const Forecast chained = forecast();
  CHECK(static_cast<double>(chained.request.walltime) == site.max_walltime);
  CHECK(chained.jobs >= 4);

  // Each job stages the data again, here for most of its time.
  job.staged = std::llround(0.75 * site.max_walltime * site.rates.disk_bandwidth);
  CHECK(forecast().jobs >= 12);
  CHECK_THAT(join(forecast().warnings), mentions("set data.stage to false"));
}

TEST_CASE_METHOD(ForecastFixture, "idle ranks and too many nodes are refused, though they fit") {
  site.max_nodes = 4;
  layout.nodes = 4;
  CHECK(forecast().can_run());
  layout.nodes = 5;
  const Forecast refused = forecast();
  CHECK(refused.fit.fits());
  CHECK_FALSE(refused.can_run());
  REQUIRE(refused.refusals.size() == 2);
  CHECK_THAT(refused.refusals[0], mentions("only 4 micro-batches of 16"));
  CHECK_THAT(refused.refusals[1], mentions("the site 'test' cannot grant"));
  CHECK_THROWS_AS(refused.require_no_refusal(), InputError);
}

TEST_CASE_METHOD(ForecastFixture, "a slow network lowers the advised ranks") {
  layout.nodes = 4;
  const Scaling fast = project_scaling(forecast(), site);
  CHECK(fast.projections.size() == 3);
  CHECK(fast.advised_ranks == 4);
  CHECK(fast.warning.empty());

  site.rates.network_bandwidth = 1e6;
  const Scaling slow = project_scaling(forecast(), site);
  CHECK(slow.advised_ranks == 1);
  CHECK_THAT(slow.warning, mentions("beyond 1 rank"));
}

TEST_CASE_METHOD(ForecastFixture, "bf16 is refused for a card without it") {
  const SyntheticJob half({"train.precision=bf16"});
  const auto on_card = [&](int architecture) {
    return make_forecast(half, {site, {.on_gpu = true}, {.architecture = architecture}}, 0);
  };
  CHECK_THROWS_WITH(on_card(70), mentions("bf16"));
  CHECK_THAT(join(on_card(0).warnings), mentions("bf16 needs"));
  CHECK_THAT(join(on_card(80).warnings), !mentions("bf16 needs"));
}

TEST_CASE("a GPU gets its best precision, and the largest micro-batch that serves a node") {
  const SyntheticJob job;
  const auto settings = [&](const GpuTarget& gpu) {
    const std::vector<GpuSetting> found = settings_for_gpu(job, gpu);
    return std::pair(found.at(0).value.integer(), found.at(1).value.text());
  };
  using Expected = std::pair<int64_t, std::string>;
  CHECK(settings({.architecture = 80}) == Expected(64, "bf16"));
  CHECK(settings({.architecture = 70, .per_node = 2}) == Expected(32, "fp16"));
  CHECK(settings({.architecture = 60, .memory = one_mib}) == Expected(16, "fp32"));
}
