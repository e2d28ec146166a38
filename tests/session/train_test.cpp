// Planning, training and timing through the library, and the checks before a run goes on.
#include <csignal>

#include "convoy/session/bench.h"
#include "convoy/session/plan.h"
#include "convoy/session/workload.h"
#include "project.h"

using namespace convoy;

TEST_CASE_METHOD(Project, "plan writes nothing, and foretells what train does") {
  const PlanResult planned = plan({.job = job()});
  CHECK_FALSE(std::filesystem::exists(folder / "run"));
  CHECK(planned.forecast.can_run());
  CHECK(planned.parameters == 64 * 3 + 3);
  CHECK(planned.layers.back().name == "head");
  CHECK(planned.layers.back().shape == Shape{3});

  const TrainResult result = trained();
  CHECK(result.status == ExitStatus::done);
  CHECK(result.folder == folder / "run");
  CHECK(result.summary.step == planned.steps);
  CHECK(result.summary.planned_host_bytes == to_tree(planned).at("host_bytes").integer());
}

TEST_CASE_METHOD(Project, "a job that does not fit is a result of plan, and an error of train") {
  const PlanResult planned = plan({.job = job({"resources.memory=1MiB"})});
  CHECK_FALSE(to_tree(planned).at("fits").boolean());
  CHECK_THAT(join(planned.advice), mentions("it fits with --memory"));
  CHECK_THROWS_WITH(trained({"resources.memory=1MiB"}), mentions("does not fit in host RAM"));
}

TEST_CASE_METHOD(Project, "plan takes the largest point of a sweep, unless one is named") {
  JobOptions sweep = job({"sweep.networks.model.head.units=[3, 9000, 5]"});
  const PlanResult largest = plan({.job = sweep});
  CHECK(largest.points == 3);
  CHECK(largest.parameters == int64_t{65} * 9000);
  sweep.point = 3;
  CHECK(plan({.job = sweep}).parameters == int64_t{65} * 5);
  sweep.point = 4;
  CHECK_THROWS_WITH(plan({.job = sweep}), mentions("from 1 to 3"));
}

TEST_CASE_METHOD(Project, "train leaves the process's signals alone") {
  const auto before = std::signal(SIGHUP, SIG_DFL);
  trained();
  CHECK(std::signal(SIGHUP, before) == SIG_DFL);
}

TEST_CASE_METHOD(Project, "a run that diverges ends with a status, and is marked as failed") {
  const ExitStatus status =
      run_on_ranks([&](Session& session) { train(session, {.job = job({"optimizer.lr=1e38"})}); });
  CHECK(status == ExitStatus::failure);
  CHECK(RunFolder(folder / "run").read_summary().state == RunState::failed);
}

TEST_CASE_METHOD(Project, "bench times the steps, and the next plan goes by them") {
  Session session;
  const BenchResult result = bench(session, {.job = job(), .timing = {.steps = 12}});
  CHECK(result.times.steps == 12);
  CHECK_FALSE(std::filesystem::exists(folder / "run"));
  CHECK(to_tree(plan({.job = job()})).at("time_source").text() == "measured");
}

TEST_CASE_METHOD(Project, "a run that is made longer ends like one that was never stopped") {
  const TrainResult first = trained();
  const TrainResult resumed = trained({"train.steps=9"});
  CHECK(resumed.summary.starts == 2);
  CHECK(resumed.summary.weights_hash != first.summary.weights_hash);
  CHECK(resumed.summary.weights_hash == trained({"train.steps=9"}, "whole").summary.weights_hash);
}

TEST_CASE_METHOD(Project, "a run goes on only with its own job and data") {
  trained();
  CHECK_THROWS_WITH(trained({"optimizer.lr=0.5"}), mentions("lr was 0.01"));
  CHECK_THROWS_WITH(trained({"train.steps=2"}), mentions("already at step 4"));
  write_dataset("d.h5", 2);
  CHECK_THROWS_WITH(trained(), mentions("the training data was"));
}

TEST_CASE_METHOD(Project, "held-out rows are not trained on, and test rows choose nothing") {
  const auto open = [&](const std::vector<std::string>& settings) {
    return Workload(JobSource(job(settings)).load({}));
  };
  CHECK_FALSE(open({}).job().train.select_by.empty());
  CHECK_FALSE(open({}).evaluates_on_test_data());
  CHECK(open({"data.eval=d.h5:test"}).job().train.select_by.empty());
  CHECK(open({"data.eval=d.h5:test"}).evaluates_on_test_data());

  CHECK_NOTHROW(open({"data.eval=d.h5:train"}));  // Nobody writes this by accident.
  CHECK_THROWS_WITH(open({"data.test=d.h5:train"}), mentions("is in both 'test' and 'train'"));
  CHECK_THROWS_WITH(open({R"(data.train=["d.h5:train", "d.h5:val"])"}),
                    mentions("is in both 'eval' and 'train'"));
  CHECK_THROWS_WITH(open({R"(data.test=["d.h5:val", "d.h5:test"])"}),
                    mentions("test data would choose the best checkpoint"));

  write_dataset("copy.h5");
  CHECK_THROWS_WITH(trained({"data.test=copy.h5:train"}), mentions("shares rows with"));
}
