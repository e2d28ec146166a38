// The [task] table, and what the task asks of the rest of the job.
#include <algorithm>

#include "parts.h"

namespace convoy {
namespace {

const KeysByChoice& keys_by_task() {
  static const KeysByChoice keys{
      {"classify", {"class_weights", "label_smoothing", "multi_label", "top_k", "auroc"}},
      {"segment", {"class_weights", "label_smoothing", "ignore_index"}},
      {"regress", {"loss"}},
      {"autoencoder", {"loss"}},
      {"vae", {"loss", "beta", "latents", "features"}},
      {"gan",
       {"loss", "latents", "clip", "critic_steps", "conditional", "classes", "average",
        "features"}},
      {"inpaint",
       {"loss", "box", "captions", "adversarial_weight", "adversarial_loss", "clip",
        "critic_steps"}},
      {"language_model", {"sequence_length", "carry_state", "label_smoothing"}}};
  return keys;
}

/// `keys` are those that the task's type has.
ClassSpec read_classes(Section& task, const std::vector<std::string>& keys) {
  const auto applies = [&](const char* key) { return std::ranges::count(keys, key) > 0; };
  ClassSpec spec;
  if (task.has("class_weights", Tree::Kind::text)) {
    spec.balanced = task.choice("class_weights", {"balanced"}) == "balanced";
  } else if (task.has("class_weights")) {
    spec.weights = task.reals("class_weights", {0, 1e30}, {});
    if (spec.weights.empty() || std::ranges::max(spec.weights) == 0) {
      task.fail_at("class_weights", "no class has any weight; give one number for each");
    }
  }
  if (applies("label_smoothing"))
    spec.label_smoothing = task.real("label_smoothing", unit_range, 0);
  if (applies("multi_label")) spec.multi_label = task.flag("multi_label", false);
  if (task.has("top_k")) spec.top_k = task.integer("top_k", positive_count);
  if (task.has("ignore_index")) spec.ignore_index = task.integer("ignore_index", {-1e9, 1e9});
  if (spec.multi_label && spec.top_k > 0) {
    task.fail_at("top_k", "'top_k' needs one class for each sample; remove it or multi_label");
  }
  return spec;
}

AdversarySpec read_adversary(Section& task, const char* loss_key) {
  AdversarySpec spec{
      .loss =
          task.choice(loss_key, {"standard", "least_squares", "hinge", "wasserstein"}, "standard"),
      .critic_steps = task.integer("critic_steps", {1, 1000}, 1)};
  if (spec.loss == "wasserstein") {
    spec.clip = task.real("clip", {1e-9, 1e9}, 0.01);
  } else if (task.has("clip")) {
    task.fail_at(
        "clip",
        fmt::format(
            "'clip' bounds a Wasserstein critic's weights; remove it, or set {} = \"wasserstein\"",
            loss_key));
  }
  return spec;
}

FeatureSpec read_features(Section& task, const Path& folder) {
  const std::string origin = task.raw("features").origin;
  if (!task.has("features", Tree::Kind::table)) {
    task.text("features");
    task.table().set("features", Tree::table({{"weights", task.raw("features")}})).origin = origin;
  }
  Section features = task.section("features");
  features.allow({"weights", "job", "layer", "size"});
  FeatureSpec spec{.weights = read_path(features, "weights", folder), .origin = origin};
  if (features.has("job")) spec.job = read_path(features, "job", folder);
  if (features.has("layer", Tree::Kind::integer)) {
    spec.layer = fmt::to_string(features.integer("layer", any_count));
  } else if (features.has("layer")) {
    spec.layer = features.text("layer");
  }
  if (features.has("size")) spec.size = features.integers("size", {1, 4096});
  return spec;
}

std::optional<CaptionSpec> read_captions(Section& task) {
  if (!task.has("captions", Tree::Kind::table)) {
    if (!task.flag("captions", false)) return std::nullopt;
    const std::string origin = task.raw("captions").origin;
    task.table().set("captions", Tree::table()).origin = origin;
  }
  Section captions = task.section("captions");
  captions.allow({"units", "words", "buckets", "before"});
  return CaptionSpec{.units = captions.integer("units", positive_count, 32),
                     .words = captions.integer("words", {1, 1e5}, 128),
                     .buckets = captions.integer("buckets", positive_count, 16384),
                     .before = captions.has("before") ? captions.text("before") : ""};
}

void read_inpainting(Section& task, bool has_discriminator, TaskSpec& spec) {
  spec.captions = read_captions(task);
  if (has_discriminator) {
    spec.adversary = read_adversary(task, "adversarial_loss");
    spec.adversary->weight = task.real("adversarial_weight", not_negative, 0.001);
    return;
  }
  for (const char* key : {"adversarial_weight", "adversarial_loss", "clip", "critic_steps"}) {
    if (!task.has(key)) continue;
    task.fail_at(key, fmt::format("'{}' needs an adversary; add [networks.discriminator]", key));
  }
}

}  // namespace

TaskSpec read_task(Section task, const Tree& networks, const Path& folder) {
  TaskSpec spec{.type = choose(task, "type", keys_by_task(), "classify")};
  std::vector<std::string> keys = keys_by_task().at(spec.type);
  keys.emplace_back("type");
  task.allow(keys);

  spec.classes = read_classes(task, keys);
  if (task.has("features")) spec.features = read_features(task, folder);
  if (spec.type == "gan") {
    spec.adversary = read_adversary(task, "loss");
    spec.conditional = task.flag("conditional", false);
    spec.average = task.real("average", {0, 0.999999}, 0);
  } else if (std::ranges::count(keys, "loss") > 0) {
    spec.loss = task.choice("loss", {"l1", "l2", "bce"}, spec.type == "vae" ? "bce" : "l2");
  }
  if (spec.type == "vae") spec.beta = task.real("beta", not_negative, 1);
  if (spec.type == "inpaint") read_inpainting(task, networks.has("discriminator"), spec);
  if (spec.type == "language_model") {
    spec.sequence_length = task.integer("sequence_length", {1, 1e5}, 64);
    spec.carry_state = task.flag("carry_state", false);
  }
  return spec;
}

std::vector<std::string> network_names_for(const TaskSpec& task, const Tree& networks) {
  if (task.type == "vae") return {"encoder", "decoder"};
  const bool is_generator =
      task.type == "gan" || (task.type == "inpaint" && !networks.has("model") &&
                             (task.adversary || networks.has("generator")));
  std::vector<std::string> names{is_generator ? "generator" : "model"};
  if (task.adversary) names.emplace_back("discriminator");
  return names;
}

std::string default_selection_for(const TaskSpec& task) {
  if (task.type == "classify") return task.classes.multi_label ? "average_precision" : "accuracy";
  if (task.type == "segment") return "mean_iou";
  // A generator's loss says how it fares against its discriminator, not how good it is.
  if (task.type == "gan") return task.features ? "frechet_distance" : "none";
  return task.type == "inpaint" && task.adversary ? "reconstruction" : "loss";
}

}  // namespace convoy
