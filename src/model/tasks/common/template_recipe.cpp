// The task and the training recipe that `convoy new` gives a template.
#include <algorithm>

#include "convoy/model/templates.h"

namespace convoy {
namespace {

/// A network needs some number of updates whatever the size of its data, but more epochs than these
/// would only memorise a tiny dataset.
struct LeastLength {
  int64_t steps = 0;
  int64_t most_epochs = 0;
};
constexpr LeastLength length_from_scratch{1000, 100};
constexpr LeastLength length_of_fine_tuning{200, 30};

/// Returns the number of steps that the job then has.
int64_t lengthen(Tree& train, const TemplateData& data, JobComments& comments) {
  if (train.has("steps")) return train.at("steps").integer();
  const LeastLength least = data.is_pretrained ? length_of_fine_tuning : length_from_scratch;
  const int64_t per_epoch = std::max<int64_t>(data.rows / train.at("batch").integer(), 1);
  const int64_t epochs = std::min(ceil_div(least.steps, per_epoch), least.most_epochs);
  if (epochs > train.at("epochs").integer()) {
    train.set("epochs", epochs);
    comments["train.epochs"] =
        fmt::format("An epoch of this dataset has only {}, so it takes this many to learn.",
                    count_of(per_epoch, "step"));
  }
  return train.at("epochs").integer() * per_epoch;
}

bool decays_weights(const Tree& optimizer) {
  return optimizer.real_or("weight_decay", optimizer.text_or("type", "") == "adamw" ? 1 : 0) > 0;
}

}  // namespace

std::vector<std::string> head_task_names() {
  return {"classify", "multi-label", "regress", "segment"};
}

std::string head_task_of(const Tree& job) {
  const Tree& task = job.get("task");
  if (task.has("multi_label") && task.at("multi_label").boolean()) return "multi-label";
  const std::string type = task.text_or("type", "classify");
  return is_among(type, head_task_names()) ? type : "";
}

void set_head_task(Tree& job, const std::string& task) {
  if (task != head_task_of(job)) {
    job.set("task", Tree::table({{"type", task == "multi-label" ? "classify" : task}}));
    job.find("train")->erase("select_by");
    if (task == "multi-label") job.find("task")->set("multi_label", true);
    // A crop or a flip would change a target such as a size or a position.
    if (task == "regress") job.find("data")->erase("augment");
    // SGD's rate was chosen for the gradients of the template's own loss.
    if (job.at("optimizer").at("type").text() == "sgd") {
      job.set("optimizer", Tree::table({{"type", "adamw"}, {"lr", 1e-3}, {"schedule", "cosine"}}));
    }
  }
  if (task == "regress") job.find("task")->set("standardize", true);
}

void complete_recipe(Tree& job, const TemplateData& data, JobComments& comments) {
  const int64_t steps = lengthen(*job.find("train"), data, comments);
  if (Tree& optimizer = *job.find("optimizer"); decays_weights(optimizer)) {
    optimizer.set("no_decay", Tree::list_of(std::vector{"bias", "norm"}));
  }
  const std::string task = head_task_of(job);
  if (task.empty()) return;
  if (task == "regress") {
    comments["task.standardize"] = "Targets are learned at unit scale, and reported in their own.";
  }
  constexpr int64_t long_run_steps = 20'000;
  job.find("task")->set("average", steps < long_run_steps ? 0.99 : 0.999);
  comments["task.average"] = "Evaluations and predictions use a moving average of the weights.";
}

}  // namespace convoy
