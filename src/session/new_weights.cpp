// Fitting a new job to the weights that it starts from.
#include "convoy/session/model_inputs.h"
#include "job_draft.h"

namespace convoy {
namespace {

void use_own_statistics(Tree& keys, const TemplateData& data) {
  keys.merge(normalisation_of(data.statistics));
}

/// Whether the weights' own normalisation suits the new data, for which the job has `keys` so far.
/// That of CT does not suit MRI, for example.
bool shares_scale(const Tree& earlier, const CheckpointHeader& header, const Tree& keys,
                  const TemplateData& data) {
  const auto rules_of = [](const Tree& table) {
    return std::pair(to_json(table.get("z_score")), table.has("window"));
  };
  if (rules_of(earlier) == rules_of(keys)) return true;
  // Bytes have a fixed scale, so a z-score is not needed where the weights did without.
  return rules_of(earlier) == rules_of(Tree()) && data.stored_pixels == DType::u8 &&
         !header.inputs.empty() &&
         ModelInputs::from_text(header.inputs, "the weights").like.pixel_type == DType::u8;
}

void take_normalisation(const Tree& earlier, JobDraft& draft) {
  Tree& keys = *draft.job.find("data");
  for (const std::string key : {"z_score", "window", "mean", "std"}) {
    draft.comments.erase("data." + key);
    if (earlier.has(key)) {
      keys.set(key, earlier.at(key));
    } else {
      keys.erase(key);
    }
  }
}

}  // namespace

void match_channels(int64_t taken, const Path& weights, Tree& keys, const TemplateData& data) {
  const int64_t stored = data.image.back();
  if (stored == 1 && taken == 3) {
    keys.set("grey_to_rgb", true);
  } else if (stored != taken) {
    throw InputError("{} takes images of {}, but {} has {}{}", weights, count_of(taken, "channel"),
                     data.name, stored,
                     stored == 3 && taken == 1
                         ? "; convoy convert makes them grey with --channels 1"
                         : "; leave out --init");
  }
  // The template's normalisation is for its usual weights, which these are not.
  if (const auto values = std::ssize(keys.get("mean").items());
      values > 1 && values != taken && !keys.has("patch")) {
    use_own_statistics(keys, data);
  }
}

void start_from(const WeightFile& weights, JobDraft& draft, const TemplateData& data,
                const std::vector<std::string>& classes) {
  if (head_of_job(draft.job) == Head::none)
    throw InputError("--init is for templates with a head to replace; set train.init by hand");
  const CheckpointHeader& header = weights.header();
  Tree& keys = *draft.job.find("data");
  bool keeps_head = false;
  if (!header.job.empty()) {
    const Tree earlier = parse_toml(header.job, weights.path());
    follow_stages_of(earlier, draft.job);
    const bool is_alike = shares_scale(earlier.at("data"), header, keys, data);
    if (is_alike) take_normalisation(earlier.at("data"), draft);
    // A head that predicts targets in their own units does not suit standardised ones.
    const bool has_same_units =
        head_of_job(draft.job) != Head::values || !weights.target_scaling().empty();
    keeps_head = is_alike && head_of_job(earlier) == head_of_job(draft.job) && has_same_units &&
                 !header.inputs.empty() && !classes.empty() &&
                 ModelInputs::from_text(header.inputs, weights.path()).like.classes == classes;
  } else if (data.pixels != DType::u8 && !keys.has("patch")) {
    // Published weights expect inputs of about unit variance, which the template's figures give
    // only for 8-bit photographs.
    use_own_statistics(keys, data);
  }
  const auto filter = weights.shapes().find(draft.load().networks[0].layers[0].name + ".weight");
  if (filter != weights.shapes().end() && filter->second.size() >= 4) {
    match_channels(filter->second[1], weights.path(), keys, data);
  }
  set_up_fine_tuning(draft.job, keeps_head);
}

}  // namespace convoy
