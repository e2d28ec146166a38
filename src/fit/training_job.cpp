#include "convoy/fit/training_job.h"

#include "convoy/base/hash.h"
#include "convoy/eval/evaluation.h"
#include "convoy/os/process.h"
#include "convoy/train/data_budget.h"

namespace convoy {

int64_t TrainingJob::eval_every() const {
  if (job_.train.eval_every > 0) return job_.train.eval_every;
  const int64_t epoch = data_.order.steps_per_epoch();
  if (!job_.data.patch) return epoch;
  // An epoch has one patch of each case, but an evaluation covers whole cases with windows. A
  // window costs about a third of a patch, so evaluations take up to a tenth of the time.
  return round_up(std::max<int64_t>(ceil_div(3 * data_.eval_rows(), job_.train.batch), 1), epoch);
}

std::string TrainingJob::data_signature() const {
  const DatasetInfo& train = data_.train->info();
  Hasher hasher;
  hasher.add(fmt::format("{} {} {} {} {} {}", train.name, train.bytes(), train.chunk_bytes,
                         data_.order.shuffle, data_.order.window_bytes,
                         job_.data.stage.is(Tree::Kind::null)));
  for (const Path& file : train.files) hasher.add(file.string());
  return hasher.hex();
}

Work work_with(Work work, const Savings& savings) {
  work.streamed_state_bytes = static_cast<double>(savings.state_bytes);
  work.most_lanes = savings.most_lanes;
  work.most_sum_buffers = savings.most_sum_buffers;
  work.uses_graphs = !savings.skips_graphs && allows_cuda_graphs();
  if (!work.uses_graphs) work.signature += "-nographs";
  // Roughly, since a card's free memory varies a little.
  if (savings.state_bytes > 0)
    work.signature += fmt::format("-streamed{}", std::ilogb(savings.state_bytes));
  if (savings.most_lanes > 0) work.signature += fmt::format("-lanes{}", savings.most_lanes);
  if (savings.most_sum_buffers > 0)
    work.signature += fmt::format("-sums{}", savings.most_sum_buffers);
  return work;
}

Work TrainingJob::work(const Work& fitted, const Savings& savings) const {
  Work work = work_with(fitted, savings);
  work.scoring_flops = Evaluator::scoring_flops(graph_);
  work.overlaps_exchange = job_.resources.transport != "mpi";
  if (job_.train.tf32) work.signature += "-tf32";
  // A step that was measured on cached data says nothing of one that waits for the disk.
  const DatasetInfo& train = data_.train->info();
  if (!train.files.empty() && train.bytes() > most_default_data_bytes) {
    work.signature += fmt::format("-read{}", std::ilogb(train.bytes()));
  }
  return work;
}

Remainder TrainingJob::remainder_after(int64_t step) const {
  const TrainSpec& train = job_.train;
  const int64_t steps = steps_ - step;
  const int64_t evaluations = std::max<int64_t>(ceil_div(steps, eval_every()), 1);
  return {.steps = steps,
          .eval_samples = checked_mul(evaluations, data_.eval_rows()) + data_.test_rows(),
          .saves = (train.checkpoint_steps > 0 ? ceil_div(steps, train.checkpoint_steps) : 1) +
                   (train.select_by.empty() ? 0 : evaluations),
          .seconds_between_saves = train.checkpoint_seconds};
}

}  // namespace convoy
