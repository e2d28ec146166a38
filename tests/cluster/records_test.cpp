#include <cstdlib>

#include "convoy/base/error.h"
#include "convoy/cluster/status.h"
#include "convoy/cluster/submission.h"
#include "convoy/cluster/timing.h"
#include "support/catch.h"
#include "support/scratch.h"
#include "support/sorted_json.h"

using namespace convoy;

namespace {

const Path released_runs = Path(CONVOY_SOURCE_DIR) / "tests/fixtures/formats/v1/runs";

template <class Record>
void check_same_as_file(const Record& record, const Path& file) {
  CHECK(sorted_json(to_tree(record)) == sorted_json(read_json_file(file)));
}

/// A sweep that was trained by hand, so that its status asks no scheduler.
class SweepByHand : public ScratchFolder {
 public:
  void add(int seed, double lr, RunState state, std::optional<double> accuracy) const {
    const std::string name = fmt::format("lr-{}_seed-{}", lr, seed);
    record_sweep(path(), {{name, Tree::table({{"optimizer.lr", lr}, {"train.seed", seed}})}});
    RunSummary summary{.format_version = 1, .state = state, .starts = 1};
    if (accuracy) summary.best = BestCheckpoint{10, "accuracy", *accuracy};
    write_json_file(path() / name / "summary.json", to_tree(summary));
  }
};

}  // namespace

TEST_CASE("a submission of format 1 opens whole") {
  const Path folder = released_runs / "tiny/cluster/submit-1";
  const Submission submission = Submission::open(folder);
  check_same_as_file(submission.settings(), folder / "submission.json");
  check_same_as_file(Chain(submission, 0).jobs().at(1), folder / "jobs/2.json");
  check_same_as_file(submission.attempts("").at(0), folder / "runs/run/attempt-1.json");
  check_same_as_file(submission.closure("").value(), folder / "runs/run/closed.json");
  CHECK(submission.attempts("")[0].task.scheduler == "pbspro");
  CHECK(submission.closure("").value().state == RunState::paused);
}

TEST_CASE("a submission reads back what it wrote") {
  const ScratchFolder root;
  const Submission written(Submission::next_folder(root.path()),
                           {.scheduler = "slurm", .points = {"a", "b"}, .walltime = 600});
  written.create();
  make_folder(written.folder() / "jobs");
  written.record("a", {{"slurm", "7", 1}, 1, 0, 75});
  written.record("a", {{"slurm", "8", 1}, 2, 40});
  written.close("b", RunState::failed, "why", "8");

  const Submission read = Submission::latest(root.path()).value();
  CHECK(read.settings().walltime == 600);
  CHECK(Chain(read, 0).open_points() == std::vector<std::string>{"a"});
  CHECK(read.closure("b").value().reason == "why");
  const std::vector<AttemptRecord> attempts = read.attempts("a");
  REQUIRE(attempts.size() == 2);
  CHECK(attempts[0].status == 75);
  CHECK(attempts[1].task.name() == "8_1");
  CHECK(attempts[1].first_step == 40);
  CHECK_FALSE(attempts[1].status);
}

TEST_CASE("a damaged or newer submission is refused, with its file") {
  const ScratchFolder folder;
  const Path file = folder / "submission.json";
  Tree settings = to_tree(SubmissionSettings());
  settings.erase("max_jobs");
  write_json_file(file, settings);
  CHECK_THROWS_WITH(Submission::open(folder.path()),
                    fmt::format("{}: the key 'max_jobs' is missing", file));
  settings.set("format_version", 2);
  write_json_file(file, settings);
  CHECK_THROWS_AS(Submission::open(folder.path()), NewerFormatError);
}

TEST_CASE("a measurement keeps the times that a later one lacks, and a damaged one is ignored") {
  const ScratchFolder store;
  setenv("CONVOY_MEASUREMENTS", store.path().c_str(), 1);
  record_measurement("work", {.command = "train", .timings = {1, 2, 0.5, 3}});
  record_measurement("work", {.command = "bench", .timings = {1, 4}});
  write_file(store / "work/damaged.json", R"({"step_seconds": 1, "site": 7})");
  const std::vector<Measurement> found = find_measurements("work", "");
  unsetenv("CONVOY_MEASUREMENTS");
  REQUIRE(found.size() == 1);
  CHECK(to_json(to_tree(found[0])) ==
        R"({"site":"","host":"","command":"bench","gpu":"","ranks":1,"threads":1,)"
        R"("start_seconds":1.0,"step_seconds":4.0,"eval_seconds_per_sample":1.0,)"
        R"("save_seconds":3.0})");
}

TEST_CASE("a sweep's status ranks its points, and averages the finished ones over seeds") {
  const SweepByHand folder;
  folder.add(1, 0.1, RunState::paused, std::nullopt);
  CHECK(to_tree(std::get<SweepStatus>(find_status(folder.path()))).at("best_point").kind() ==
        Tree::Kind::null);
  folder.add(1, 0.5, RunState::done, 0.25);
  folder.add(2, 0.5, RunState::done, 0.75);
  folder.add(2, 0.1, RunState::running, 0.5);  // Nothing holds its lock, so it was killed.

  const auto sweep = std::get<SweepStatus>(find_status(folder.path()));
  CHECK(sweep.state == RunState::failed);
  CHECK(to_json(sweep.counts) == R"({"paused":1,"done":2,"failed":1})");
  CHECK(sweep.best_point.value() == "lr-0.5_seed-2");
  CHECK(best_point(folder.path()) == folder / "lr-0.5_seed-2");
  CHECK(sweep.points.at(1).last_job.value().why == "it was killed, and left no message");
  CHECK_FALSE(sweep.points.at(3).score);
  CHECK(sweep.groups.at(0).score.mean == 0.5);
  CHECK(to_json(to_tree(sweep.groups.at(1))) == R"({"values":{"optimizer.lr":0.1},"runs":0})");
}

TEST_CASE("an attempt lists its start's keys beside its own") {
  const ScratchFolder run;
  write_file(run / "summary.json", R"({"format_version":1,"state":"done","starts":2})");
  const Path start = released_runs / "tiny/starts/start-1.json";
  write_file(run / "starts/start-2.json", read_file(start));

  const RunHistory history = find_histories(run.path()).at(0);
  CHECK(history.unrecorded_starts == 1);
  Tree expected = read_json_file(start);
  expected.erase("format_version");
  expected.set("outcome", "it finished");
  CHECK(sorted_json(to_tree(history.attempts).items().at(0)) == sorted_json(expected));
}
