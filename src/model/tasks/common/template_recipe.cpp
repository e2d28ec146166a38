// The task and the training recipe that `convoy new` gives a template.
#include <algorithm>

#include "task.h"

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

/// For a template that counts steps. It sees a large dataset once, and a tiny one not too often.
int64_t fit_steps(Tree& train, int64_t per_epoch, JobComments& comments) {
  constexpr int64_t most_epochs = 30;
  const int64_t usual = train.at("steps").integer();
  const int64_t steps = std::clamp(usual, per_epoch, most_epochs * per_epoch);
  if (steps == usual) return steps;
  train.set("steps", steps);
  if (train.has("eval_every")) {
    train.set("eval_every", std::max<int64_t>(train.at("eval_every").integer() * steps / usual, 1));
  }
  comments["train.steps"] =
      steps > usual ? "This is one pass over the data."
                    : fmt::format("More than these {} passes would only memorise so little data.",
                                  most_epochs);
  return steps;
}

/// Returns the number of steps that the job then has.
int64_t lengthen(Tree& train, const TemplateData& data, JobComments& comments) {
  const LeastLength least = data.is_pretrained ? length_of_fine_tuning : length_from_scratch;
  const int64_t per_epoch = std::max<int64_t>(data.rows / train.at("batch").integer(), 1);
  if (train.has("steps"))
    return data.pixels == DType::i32 && !data.is_pretrained ? fit_steps(train, per_epoch, comments)
                                                            : train.at("steps").integer();
  const int64_t epochs = std::min(ceil_div(least.steps, per_epoch), least.most_epochs);
  if (epochs > train.at("epochs").integer()) {
    train.set("epochs", epochs);
    comments["train.epochs"] =
        fmt::format("An epoch of this dataset has only {}, so it takes this many to learn.",
                    count_of(per_epoch, "step"));
  }
  return train.at("epochs").integer() * per_epoch;
}

const std::map<std::string, Head>& heads_by_name() {
  static const std::map<std::string, Head> heads{{"classify", Head::one_class},
                                                 {"multi-label", Head::any_classes},
                                                 {"regress", Head::values},
                                                 {"segment", Head::mask}};
  return heads;
}

bool decays_weights(const Tree& optimizer) {
  return optimizer.real_or("weight_decay", optimizer.text_or("type", "") == "adamw" ? 1 : 0) > 0;
}

}  // namespace

Head head_named(const std::string& name) {
  const auto found = heads_by_name().find(name);
  return found == heads_by_name().end() ? Head::none : found->second;
}

std::vector<std::string> head_names() {
  return keys_of(heads_by_name());
}

Head head_of_job(const Tree& job) {
  const Tree& task = job.get("task");
  if (task.has("multi_label") && task.at("multi_label").boolean()) return Head::any_classes;
  return head_named(task.text_or("type", default_task));
}

void set_head(Tree& job, Head head) {
  if (head != head_of_job(job)) {
    ensure(head != Head::none && head != Head::mask, "only a U-Net's template has a mask's head");
    const Tree class_weights = job.get("task").get("class_weights");
    job.set("task", Tree::table({{"type", head == Head::values ? "regress" : "classify"}}));
    job.find("train")->erase("select_by");
    if (head == Head::any_classes) job.find("task")->set("multi_label", true);
    if (head != Head::values && !class_weights.is(Tree::Kind::null)) {
      job.find("task")->set("class_weights", class_weights);
    }
    // A crop or a flip would change a target such as a size or a position.
    if (head == Head::values) job.find("data")->erase("augment");
    // SGD's rate was chosen for the gradients of the template's own loss.
    if (job.at("optimizer").at("type").text() == "sgd") {
      job.set("optimizer", Tree::table({{"type", "adamw"}, {"lr", 1e-3}, {"schedule", "cosine"}}));
    }
  }
  if (head == Head::values) job.find("task")->set("standardize", true);
}

void complete_recipe(Tree& job, const TemplateData& data, JobComments& comments) {
  const int64_t steps = lengthen(*job.find("train"), data, comments);
  Tree& optimizer = *job.find("optimizer");
  if (decays_weights(optimizer) && !optimizer.has("no_decay")) {
    optimizer.set("no_decay", Tree::list_of(std::vector{"bias", "norm"}));
  }
  // A short run must not spend most of its steps warming up.
  if (optimizer.integer_or("warmup_steps", 0) > steps / 4)
    optimizer.set("warmup_steps", steps / 10);
  const Head head = head_of_job(job);
  if (head == Head::none) return;
  if (head == Head::values) {
    comments["task.standardize"] = "Targets are learned at unit scale, and reported in their own.";
  }
  constexpr int64_t long_run_steps = 20'000;
  job.find("task")->set("average", steps < long_run_steps ? 0.99 : 0.999);
  comments["task.average"] = "Evaluations and predictions use a moving average of the weights.";
}

}  // namespace convoy
