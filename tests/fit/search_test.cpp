// The search for savings, and the advice for a job that no saving helps.
#include <algorithm>

#include "convoy/fit/fit.h"
#include "synthetic_job.h"

using namespace convoy;

namespace {

constexpr RankLayout one_gpu{.on_gpu = true};

MemoryLimits limits_on(const RankLayout& layout, int64_t bytes) {
  MemoryLimits limits;
  (layout.on_gpu ? limits.gpu : limits.node) = {bytes, "the test allows"};
  return limits;
}

/// What the job needs without savings, and with all of them.
std::pair<int64_t, int64_t> range_of_memory(const TrainingJob& job, const RankLayout& layout) {
  const FitProblem problem(job, layout, {});
  return {problem.arena_memory(problem.with({}).footprint),
          problem.arena_memory(min_memory(problem).footprint)};
}

std::vector<std::string> kinds_of(const Fit& fit) {
  std::vector<std::string> kinds;
  for (const SavingStep& step : fit.steps) kinds.push_back(step.kind);
  return kinds;
}

/// The word after `lead` in the fit's advice.
std::string advised_after(const Fit& fit, const std::string& lead) {
  const std::string advice = join(fit.advice, "\n") + '\n';
  REQUIRE_THAT(advice, mentions(lead));
  const size_t begin = advice.find(lead) + lead.size();
  return advice.substr(begin, advice.find_first_of(", \n", begin) - begin);
}

}  // namespace

TEST_CASE("a job with enough memory takes no saving that costs time") {
  const RankLayout layout = GENERATE(true, false) ? one_gpu : RankLayout{.threads = 4};
  const SyntheticJob job;
  const int64_t plain = range_of_memory(job, layout).first;
  const Fit fit = check_fit(job, layout, limits_on(layout, plain));
  CHECK(fit.fits());
  CHECK(kinds_of(fit) == std::vector<std::string>{"reuse"});
  CHECK(fit.advice.empty());
}

TEST_CASE("a job fits exactly when its least memory does") {
  const RankLayout layout = GENERATE(true, false) ? one_gpu : RankLayout{.threads = 4};
  const SyntheticJob job;
  const auto [plain, least] = range_of_memory(job, layout);
  REQUIRE(least < plain - 50 * one_mib);
  CHECK(check_fit(job, layout, limits_on(layout, least)).fits());

  const Fit fit = check_fit(job, layout, limits_on(layout, least - one_mib));
  REQUIRE(fit.shortages.size() == 1);
  CHECK_THAT(fit.shortages[0], mentions(layout.on_gpu ? "GPU memory" : "host RAM"));
  CHECK_THAT(fit.shortages[0], mentions("1.0 MiB more than"));
  CHECK_THROWS_WITH(fit.require(), mentions("that the test allows"));
}

TEST_CASE("the fastest savings fit each limit, and cost no more time than all savings") {
  const SyntheticJob job;
  const auto [plain, least] = range_of_memory(job, one_gpu);
  std::vector<double> seconds;
  for (const int64_t quarters : {4, 3, 2, 1, 0}) {
    const int64_t limit = least + (plain - least) * quarters / 4;
    const FitProblem problem(job, one_gpu, limits_on(one_gpu, limit));
    const auto time_of = [&](const FitResult& result) {
      return problem.step_seconds(problem.fitted(result.savings), result.savings, {});
    };
    const FitResult found = fastest_fitting(problem);
    CHECK(total_of(found.footprint.gpu) <= limit);
    CHECK(time_of(found) <= time_of(min_memory(problem)));
    seconds.push_back(time_of(found));
  }
  CHECK(std::ranges::is_sorted(seconds));
  CHECK(seconds[1] < seconds[4]);
}

TEST_CASE("a small shortage takes one saving, and the largest takes all in their order") {
  using Kinds = std::vector<std::string>;
  const RankLayout layout{.threads = 4};
  const SyntheticJob job;
  const auto [plain, least] = range_of_memory(job, layout);
  CHECK(kinds_of(check_fit(job, layout, limits_on(layout, plain - 1))) ==
        Kinds{"reuse", "recomputation"});

  const Fit tight = check_fit(job, layout, limits_on(layout, least));
  REQUIRE(kinds_of(tight) == Kinds{"reuse", "lanes", "recomputation"});
  CHECK(tight.steps[1].text == "4 threads on 1 micro-batch at a time");
  CHECK(tight.steps[2].seconds_per_step > 0);

  CHECK(kinds_of(check_fit(job, one_gpu, limits_on(one_gpu, one_mib))) ==
        Kinds{"reuse", "lanes", "graphs", "host_weights", "host_gradients", "host_state",
              "recomputation"});
}

TEST_CASE("a GPU keeps as many copies of the gradients as fit, and RAM holds the others") {
  // 128 MiB of weights in 64 micro-batches.
  const SyntheticJob job({"networks.model.head.units=256", "train.batch=64", "train.micro_batch=1",
                          "optimizer.type=sgd"});
  const int ranks = GENERATE(1, 3);
  const RankLayout layout{.on_gpu = true, .ranks = ranks, .ranks_on_node = ranks};
  const FitProblem ample(job, layout, {});
  const auto bytes_of = [](const MemoryParts& parts, const std::string& name) {
    const auto part = std::ranges::find(parts, name, &MemoryPart::name);
    return part != parts.end() ? part->bytes : 0;
  };
  const int64_t copy = ample.fitted({}).programs.flat.bytes();
  const int64_t all = bytes_of(ample.with({.most_lanes = 1}).footprint.gpu, "gradients");
  double seconds = 0;
  for (const int copies : {4, 3, 2}) {
    INFO(ranks << " ranks, " << copies << " copies");
    const int64_t limit =
        total_of(ample.with({.most_lanes = 1, .most_sum_buffers = copies}).footprint.gpu);
    const FitProblem problem(job, layout, limits_on(layout, limit));
    const auto [savings, footprint] = fastest_fitting(problem);
    CHECK(bytes_of(footprint.gpu, "gradients") == copies * copy);
    CHECK(bytes_of(footprint.host, "host-resident gradients") == all - copies * copy);
    const double slower = problem.step_seconds(problem.fitted(savings), savings, {});
    CHECK(slower > seconds);
    seconds = slower;
  }
}

TEST_CASE("the CPU gives up lanes where their sums do not fit") {
  const SyntheticJob job(
      {"networks.model.head.units=256", "train.batch=64", "train.micro_batch=1"});
  const RankLayout layout{.threads = 4};
  const FitProblem ample(job, layout, {});
  for (const int lanes : {2, 1}) {
    // The search leaves the launcher up to a sixteenth.
    const int64_t limit = total_of(ample.with({.most_lanes = lanes}).footprint.host) * 9 / 8;
    const FitResult found = fastest_fitting({job, layout, limits_on(layout, limit)});
    CHECK(found.footprint.lanes == lanes);
    CHECK(total_of(found.footprint.host) <= limit);
  }
}

TEST_CASE("the reported savings add up to what the job has saved") {
  const SyntheticJob job;
  const auto [plain, least] = range_of_memory(job, one_gpu);
  int64_t saved = 0;
  for (const SavingStep& step : check_fit(job, one_gpu, limits_on(one_gpu, least)).steps) {
    if (!step.is_always_taken()) saved += step.saved_bytes;
  }
  CHECK(saved == plain - least);
}

TEST_CASE("each change that the advice offers does make the job fit") {
  const RankLayout layout;
  const SyntheticJob job;
  const MemoryLimits limits = limits_on(layout, range_of_memory(job, layout).second - one_mib);
  const Fit fit = check_fit(job, layout, limits);
  REQUIRE_FALSE(fit.fits());
  CHECK(advised_after(fit, "the largest layers are ") == "'head'");

  for (const std::string key : {"train.micro_batch=", "train.batch="}) {
    const std::string value = advised_after(fit, "it fits with --set " + key);
    const SyntheticJob changed({key + value});
    CHECK(check_fit(changed, layout, limits).fits());
  }
  const SyntheticJob larger({"resources.memory=" + advised_after(fit, "it fits with --memory ")});
  CHECK(check_fit(larger, layout, {}).fits());
}

TEST_CASE("more nodes are advised where they save more than the network's buffers take") {
  const auto just_short_for = [](const TrainingJob& job) {
    return limits_on({}, range_of_memory(job, {}).second - one_mib);
  };
  const SyntheticJob small;
  CHECK_THAT(join(check_fit(small, {}, just_short_for(small)).advice), !mentions("--ranks"));

  const SyntheticJob large({"networks.model.head.units=1024"});
  const MemoryLimits limits = just_short_for(large);
  const int ranks = std::stoi(advised_after(check_fit(large, {}, limits), "it fits with --ranks "));
  CHECK(check_fit(large, {.ranks = ranks}, limits).fits());
}

TEST_CASE("the advice offers no setting where none is enough") {
  const SyntheticJob job({"networks.model.head.units=256"});
  const Fit fit = check_fit(job, {}, limits_on({}, one_mib));
  CHECK_THAT(join(fit.advice), mentions("pool first"));
  CHECK_THAT(join(fit.advice), !mentions("it fits with --set"));
  CHECK_THAT(fit.advice.back(), mentions("no single change"));
}

TEST_CASE("ranks that share a GPU divide the job's gpu_memory") {
  const RankLayout apart{.on_gpu = true, .ranks = 2, .ranks_on_node = 2};
  RankLayout together = apart;
  together.ranks_on_gpu = 2;
  const int64_t needed = range_of_memory(SyntheticJob(), apart).first;
  const SyntheticJob job({fmt::format("resources.gpu_memory={}MiB", ceil_div(needed, one_mib))});
  CHECK(check_fit(job, apart, {}).fits());
  const Fit shared = check_fit(job, together, {});
  CHECK_THAT(join(shared.shortages), mentions("--gpu-memory allows"));
}
