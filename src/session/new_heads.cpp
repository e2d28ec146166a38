// What a new job predicts: its task, and the size of its head.
#include <algorithm>

#include "convoy/base/log.h"
#include "convoy/data/describe.h"
#include "convoy/session/sources.h"
#include "job_draft.h"

namespace convoy {
namespace {

/// The training split as `inspect` describes it. Of folds, the first stands for all.
SplitDescription describe_training_split(const JobDraft& draft) {
  DatasetLocation location = location_of(draft.load().data.train.parts.at(0));
  if (location.split.starts_with("not-")) location.split.erase(0, 4);
  return describe_dataset(location).splits.at(0);
}

/// Drops the classes after the last one that occurs, but keeps two.
void drop_unused_classes(std::vector<double>& counts) {
  while (counts.size() > 2 && counts.back() == 0) counts.pop_back();
}

void choose_unet_head(JobDraft& draft, Head asked) {
  if (asked == Head::one_class || asked == Head::any_classes) {
    throw InputError("a U-Net predicts something at each position; give --task segment or regress");
  }
  const std::vector<std::string> arrays = describe_training_split(draft).extras;
  const bool has_only_fields = is_among("targets", arrays) && !is_among("masks", arrays);
  if (asked == Head::values || (asked == Head::none && has_only_fields)) {
    set_head(draft.job, Head::values);
  }
}

}  // namespace

Head head_for(const SplitDescription& split) {
  if (split.class_counts && (split.invalid_labels == 0 || !split.targets)) return Head::one_class;
  if (split.targets && split.targets->kind == TargetKind::labels) return Head::any_classes;
  if (split.targets || is_among("targets", split.extras)) return Head::values;
  return is_among("masks", split.extras) ? Head::mask : Head::none;
}

Head asked_head(const std::string& asked) {
  if (asked.empty() || head_named(asked) != Head::none) return head_named(asked);
  throw InputError("there is no --task '{}'; {}", asked, suggest(asked, head_names()));
}

void choose_task(JobDraft& draft, const std::string& template_name, const std::string& asked) {
  Head head = asked_head(asked);
  const Head own = head_of_job(draft.job);
  if (own == Head::mask) return choose_unet_head(draft, head);
  if (own == Head::none && head == Head::none) return;
  if (own == Head::none)
    throw InputError("--task is for templates with a head to replace; drop it");

  // A template that is named after its task says what is wanted, as --task does.
  if (head == Head::none) head = head_named(template_name);
  if (head == Head::none) head = head_for(describe_training_split(draft));
  if (head == Head::mask) {
    throw InputError("this template gives one answer for each image; for masks, use unet");
  }
  set_head(draft.job, head == Head::none ? own : head);
}

int64_t count_mask_classes(JobDraft& draft, std::vector<double> counts, int64_t named,
                           const std::string& dataset) {
  drop_unused_classes(counts);
  constexpr int64_t void_label = 255;
  if (counts.size() == void_label + 1 && counts[void_label - 1] == 0) {
    if (std::all_of(counts.begin() + 1, counts.end() - 1,
                    [](double count) { return count == 0; })) {
      throw InputError("the masks of {} hold 0 and 255; store classes as 0, 1, 2 and so on",
                       dataset);
    }
    log_info("255 in the masks is taken for no class");
    draft.job.find("task")->set("ignore_index", void_label);
    counts.pop_back();
    drop_unused_classes(counts);
  }
  return std::max<int64_t>({std::ssize(counts), named, 2});
}

int64_t count_outputs(const TaskSpec& task, const DatasetInfo& info, Dataset& train) {
  if (task.content.kind == RowContent::Kind::targets) {
    if (info.extra.shape.size() == 1) return info.extra.shape[0];
    throw InputError(
        "{} has targets of {}, but this template predicts a few numbers for an image; for maps, "
        "use unet",
        info.name, format_shape(info.extra.shape));
  }
  if (!task.predicts_classes()) return 0;
  if (!info.classes.empty()) return std::max<int64_t>(std::ssize(info.classes), 2);
  // Where the file names no classes, the largest label tells.
  constexpr int64_t limit = 1 << 20;
  train.limit_labels(limit);
  std::vector<double> counts = count_classes(train, limit);
  drop_unused_classes(counts);
  if (counts.size() > 10 && 2 * std::ranges::count(counts, 0) > std::ssize(counts)) {
    log_warning(
        "the labels of {} run up to {} with many gaps, and each number becomes a class; if they "
        "are measurements, give --task regress",
        info.name, counts.size() - 1);
  }
  return std::ssize(counts);
}

}  // namespace convoy
