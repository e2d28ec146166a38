// Fitting a new job to a Hugging Face folder.
#include <cmath>

#include "convoy/base/subprocess.h"
#include "convoy/data/text.h"
#include "convoy/session/sources.h"
#include "convoy/weights/huggingface.h"
#include "job_draft.h"
#include "pretrained_checks.h"

namespace convoy {
namespace {

/// A longer window sees more context, but costs more for each token and gives an epoch fewer steps.
constexpr int64_t usual_sequence_length = 256;

/// `mean` and `std` for [data]. The defaults are those of Hugging Face's ViTImageProcessor.
Tree image_normalisation(const Path& folder) {
  const Tree config = is_present(folder / image_processor_file)
                          ? read_huggingface_json(folder, image_processor_file)
                          : Tree::table();
  const auto is_on = [&](const char* key) {
    return !config.get(key).is(Tree::Kind::boolean) || config.at(key).boolean();
  };
  constexpr double white = 255;
  if (!is_on("do_rescale") ||
      std::abs(config.real_or("rescale_factor", 1 / white) * white - 1) > 1e-6) {
    throw InputError("{}: convoy does not implement do_rescale or rescale_factor other than 1/255",
                     folder / image_processor_file);
  }
  if (!is_on("do_normalize")) return Tree::table({{"mean", 0}, {"std", 1}});
  const auto value_of = [&](const char* key) {
    return config.get(key).is(Tree::Kind::null) ? Tree(0.5) : config.at(key);
  };
  return Tree::table({{"mean", value_of("image_mean")}, {"std", value_of("image_std")}});
}

}  // namespace

Tree scaling_to(const Shape& wanted, const Shape& stored, Head head) {
  const auto range = [](double low, double high) { return Tree::list_of(std::vector{low, high}); };
  Tree crop = Tree::table({{"size", per_axis_value({wanted[0], wanted[1]})},
                           {"scale", range(head == Head::values ? 1 : 0.5, 1)}});
  if (head != Head::values) return Tree::table({{"resized_crop", crop}, {"flip", true}});
  if (stored[0] * wanted[1] != stored[1] * wanted[0]) {
    throw InputError(
        "scaling its images of {} to the model's {} would cut off their sides; convert them with "
        "--size {}x{}",
        format_shape(stored), format_shape(wanted), wanted[0], wanted[1]);
  }
  const double ratio = static_cast<double>(stored[1]) / static_cast<double>(stored[0]);
  crop.set("ratio", range(ratio, ratio));
  return Tree::table({{"resized_crop", crop}});
}

void fit_pretrained_text(JobDraft& draft, const Transformer& model, const Path& folder) {
  const TextFacts text = describe_text(locations_of(draft.load().data.train));
  if (has_other_tokenizer(folder, text.vocabulary_hash)) {
    throw InputError("its tokens are not the model's; convert the text again with {}",
                     shell_line({"--tokenizer", folder}));
  }
  if (text.records > 0) {
    const int64_t length = std::min(round_up(text.longest_record - 1, 8), model.context);
    return draft.choose("task", "sequence_length", length,
                        length < text.longest_record - 1
                            ? "This is the model's limit, which cuts the longest records short."
                            : "Each record is padded to this length, which the longest one needs.");
  }
  draft.choose("task", "sequence_length",
               std::min({usual_sequence_length, model.context, text.tokens - 1}),
               fmt::format("The model takes up to {} tokens.", model.context));
}

void fit_pretrained_images(JobDraft& draft, const Transformer& model, const WeightFile& weights,
                           const TemplateData& data, const std::vector<std::string>& classes) {
  if (data.image.size() != 3) {
    throw InputError("a ViT takes images, but its samples are {}", format_shape(data.image));
  }
  Tree& keys = *draft.job.find("data");
  // The published figures are for 8-bit photographs.
  keys.merge(data.pixels == DType::u8 ? image_normalisation(weights.path())
                                      : normalisation_of(data.statistics));
  match_channels(model.image.back(), weights.path(), keys, data);
  const Head head = head_of_job(draft.job);
  draft.choose("data", "augment", scaling_to(model.image, data.image, head),
               "The model's positions fix the size of its images.");
  if (head != Head::one_class || classes != model.classes ||
      !weights.shapes().contains("head.weight")) {
    renew_head(draft.job);
  }
}

}  // namespace convoy
