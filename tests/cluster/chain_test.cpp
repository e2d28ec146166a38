#include "convoy/cluster/submission.h"

#include "support/catch.h"

using namespace convoy;

TEST_CASE("a chain never has more tasks in the queue than its cap") {
  const std::string successors = GENERATE("inside", "advance", "none");
  const int64_t points = GENERATE(1, 3, 40);
  const int64_t jobs_each = GENERATE(1, 4, 100);
  const Site site{.successors = successors, .max_jobs = 50};
  for (int64_t cap = 1; cap < 20; ++cap) {
    const ChainShape shape = shape_chain(site, points, jobs_each, cap);
    const int64_t tasks = shape.array * (shape.submits_inside ? 2 : shape.jobs);
    CHECK((tasks >= 1 && tasks <= cap && shape.array <= points));
  }
  const ChainShape free = shape_chain(site, points, jobs_each, 0);
  CHECK(free.array == points);
  CHECK(free.jobs == (successors == "advance" ? std::min<int64_t>(jobs_each + 2, 50) : 1));
}

TEST_CASE("a task is named alike in every dialect") {
  CHECK(Task{"slurm", "6;other", 0}.id() == "6");
  CHECK(Task{"slurm", "6", 3}.id() == "6_3");
  CHECK(Task{"pbspro", "12[].head", 3}.id() == "12[3].head");
  CHECK(Task{"torque", "12[].head", 3}.name() == "12_3");
  CHECK(Task{"torque", "Moab.52", 0}.name() == "52");
}
