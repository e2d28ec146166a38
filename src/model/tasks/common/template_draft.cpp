#include <array>
#include <bit>
#include <charconv>
#include <cmath>

#include "optimizer.h"
#include "task.h"

namespace convoy {
namespace {

Tree& part_of(Tree& table, std::string_view key) {
  return table.has(key) ? *table.find(key) : table.set(key, Tree::table());
}

std::vector<Tree>& layers_in(Tree& job, size_t network) {
  return part_of(part_of(job, "networks").items().at(network), "layers").items();
}

/// The last layer that has `units` or `channels`.
Tree& head_of(std::vector<Tree>& layers) {
  const auto found = std::find_if(layers.rbegin(), layers.rend(), [](const Tree& layer) {
    return layer.has("units") || layer.has("channels");
  });
  ensure(found != layers.rend(), "a template's network has a head");
  return *found;
}

/// Lowers the batch until an epoch has some steps.
void fit_batch(Tree& job, uint64_t rows) {
  Tree& train = part_of(job, "train");
  const int64_t usual = train.at("batch").integer();
  const auto most =
      static_cast<int64_t>(std::bit_floor(std::max(rows / 8, std::min<uint64_t>(rows, 8))));
  if (usual <= most) return;
  train.set("batch", most);
  // Several ranks should still have a micro-batch each, and batch norm enough samples.
  const int64_t micro_batch = train.integer_or("micro_batch", std::min<int64_t>(usual, 32));
  const int64_t wanted =
      std::max(micro_batch * most / usual, std::min<int64_t>({micro_batch, most, 8}));
  train.set("micro_batch", std::bit_floor(static_cast<uint64_t>(wanted)));
  Tree& optimizer = part_of(job, "optimizer");
  if (!optimizer_types().at(optimizer.at("type").text()).traits.lr_follows_batch) return;
  optimizer.set("lr", to_digits(optimizer.at("lr").real() * static_cast<double>(most) /
                                    static_cast<double>(usual),
                                3));
}

/// A resized crop is for photographs. Small images and volumes get a shift instead.
void fit_resized_crop(Tree& data, const Shape& sides) {
  if (!data.get("augment").has("resized_crop")) return;
  Tree& augment = part_of(data, "augment");
  const int64_t shortest = std::ranges::min(sides);
  if (sides.size() == 2 && shortest >= 64) {
    Tree& crop = part_of(augment, "resized_crop");
    crop.set("size", std::min(crop.at("size").integer(), shortest * 7 / 8));
    return;
  }
  augment.erase("resized_crop");
  augment.set("crop_padding", shortest / 8);
}

/// Gives a template of stages that end in a max pool that many stages, which average instead. Any
/// other template stays as it is.
void set_averaging_stages(Tree& job, int64_t count) {
  if (!job.get("blocks").has("stage")) return;
  Tree& pool = job.find("blocks")->find("stage")->find("layers")->items().back();
  if (pool.at("type").text() != "max_pool") return;
  pool.set("type", "avg_pool");
  std::vector<Tree>& layers = layers_in(job, 0);
  const auto is_stage = [](const Tree& layer) { return layer.at("type").text() == "stage"; };
  for (int64_t stages = std::ranges::count_if(layers, is_stage); stages < count; ++stages) {
    layers.insert(layers.begin() + stages, Tree::table({{"type", "stage"}, {"channels", 64}}));
  }
}

/// Cuts a side into some 8 patches, or 4 in a volume. Patches grow past 16 only to keep a side to
/// twice as many. Of the sizes near that, it takes the one that leaves the least over.
int64_t patch_size_for(int64_t side, size_t axes) {
  constexpr int64_t usual_size = 16;
  const int64_t patches = axes == 3 ? 4 : 8;
  const int64_t least =
      std::max(std::min(ceil_div(side, patches), usual_size), ceil_div(side, 2 * patches));
  int64_t best = least;
  for (int64_t size = least; size <= least + least / 2; ++size) {
    if (side % size < side % best) best = size;
  }
  return best;
}

/// A few small batches would spoil the statistics that the trained layers rely on.
void freeze_batch_norms(Tree& job) {
  for (const char* key : {"blocks", "networks"}) {
    if (!job.has(key)) continue;
    for (Tree& owner : job.find(key)->items()) {
      for (Tree& layer : owner.find("layers")->items()) {
        if (layer.at("type").text() == "batch_norm") layer.set("frozen", true);
      }
    }
  }
}

}  // namespace

Tree per_axis_value(const Shape& values) {
  return std::ranges::count(values, values[0]) == std::ssize(values) ? Tree(values[0])
                                                                     : Tree::list_of(values);
}

double to_digits(double value, int digits) {
  std::array<char, 32> text{};
  const char* end =
      std::to_chars(text.begin(), text.end(), value, std::chars_format::scientific, digits - 1).ptr;
  std::from_chars(text.data(), end, value);
  return value;
}

Tree normalisation_of(const Tree& statistics) {
  Tree means = Tree::list();
  Tree deviations = Tree::list();
  for (size_t channel = 0; channel < statistics.at("mean").items().size(); ++channel) {
    const double mean = statistics.at("mean").items()[channel].real();
    const double spread = statistics.at("std").items().at(channel).real();
    const double deviation = spread == 0 ? 1 : spread;
    // A mean that is large beside its deviation needs further digits.
    const double further = std::log10(std::max(std::abs(mean) / deviation, 1.0));
    means.push(to_digits(mean, 3 + std::min(static_cast<int>(further), 12)));
    deviations.push(to_digits(deviation, 3));
  }
  return Tree::table({{"mean", means}, {"std", deviations}});
}

Tree& TemplateDraft::table(std::string_view name) {
  return part_of(job_, name);
}

std::vector<Tree>& TemplateDraft::layers(size_t network) {
  return layers_in(job_, network);
}

Tree& TemplateDraft::first_of_type(size_t network, const std::string& type) {
  for (Tree& layer : layers(network)) {
    if (layer.at("type").text() == type) return layer;
  }
  throw Error("internal error, please report it: the template has no layer of type {}", type);
}

Shape TemplateDraft::sides_over(int64_t divisor) const {
  Shape part = sides_;
  for (int64_t& side : part) side = std::max<int64_t>(side / divisor, 1);
  return part;
}

void TemplateDraft::normalise() {
  table("data").merge(normalisation_of(data_.statistics));
}

void TemplateDraft::fit_patches(Tree& layer) {
  const Shape whole = sides_;
  Shape size;
  for (int64_t& side : sides_) {
    size.push_back(patch_size_for(side, sides_.size()));
    side -= side % size.back();
  }
  layer.set("size", per_axis_value(size));
  if (sides_ != whole) part_of(table("data"), "augment").set("crop", per_axis_value(sides_));
}

void TemplateDraft::fit_backbone() {
  int64_t divisor = 1;
  for (Tree& layer : layers(0)) {
    if (layer.at("type").text() == "patches") {
      fit_patches(layer);
    } else if (layer.has("size")) {
      layer.set("size", per_axis_value(sides_over(divisor *= 2)));
    }
  }
  normalise();
}

void TemplateDraft::crop_to_multiple(int64_t multiple) {
  const Shape whole = sides_;
  if (std::ranges::min(whole) < multiple) {
    throw InputError(
        "this template needs sides of {} or more, but {} holds {}; convoy convert enlarges images "
        "with --size",
        multiple, data_.name, format_shape(data_.image));
  }
  for (int64_t& side : sides_) side -= side % multiple;
  if (sides_ != whole) part_of(table("data"), "augment").set("crop", per_axis_value(sides_));
}

void TemplateDraft::end_in_images(size_t network) {
  head_of(layers(network)).set("channels", data_.image.back());
  for (Tree& layer : layers(network)) {
    if (layer.has("mode") && sides_.size() == 3) layer.set("mode", "trilinear");
  }
  if (data_.pixels != DType::f32) return;
  // Floats have no range for a last sigmoid or tanh to cover.
  normalise();
  layers(network).pop_back();
  if (table("task").text_or("loss", "") == "bce") table("task").set("loss", "l2");
}

void fit_head(Tree& job, int64_t outputs) {
  Tree& head = head_of(layers_in(job, 0));
  head.set(head.has("units") ? "units" : "channels", outputs);
  Tree& task = part_of(job, "task");
  if (task.integer_or("top_k", 0) >= outputs) task.erase("top_k");
}

void fit_template(Tree& job, const TemplateData& data) {
  fit_batch(job, data.rows);
  if (data.outputs > 0) fit_head(job, data.outputs);
  const auto fit = task_types().at(job.get("task").text_or("type", default_task)).fit_template;
  if (data.is_pretrained || fit == nullptr) return;
  TemplateDraft draft(job, data);
  const Shape sides = draft.sides_over(1);  // A table of features has none.
  fit_resized_crop(draft.table("data"), sides);
  if (head_of_job(job) == Head::values && !sides.empty()) {
    // A dense layer over many positions learns a small dataset's noise, and a maximum picks noise
    // out. So the stages average the shortest side down to 2 or 3.
    const auto shortest = static_cast<uint64_t>(std::ranges::min(sides));
    set_averaging_stages(job, static_cast<int64_t>(std::bit_width(shortest)) - 2);
  }
  fit(draft);
}

void follow_stages_of(const Tree& earlier, Tree& job) {
  const auto averages = [](const Tree& layer) { return layer.at("type").text() == "avg_pool"; };
  const int64_t count =
      std::ranges::count_if(earlier.at("networks").items().at(0).at("layers").items(), averages);
  if (count > 0) set_averaging_stages(job, count);

  // The weights fix the patches' size, and the positions fix their number.
  const Tree& first = earlier.at("networks").items().at(0).at("layers").items().at(0);
  Tree& own = layers_in(job, 0).at(0);
  if (first.at("type").text() != "patches" || own.at("type").text() != "patches") return;
  own.set("size", first.at("size"));
  if (const Tree& augment = earlier.at("data").get("augment"); augment.has("crop")) {
    part_of(part_of(job, "data"), "augment").set("crop", augment.at("crop"));
  }
}

void set_up_fine_tuning(Tree& job, bool keeps_head) {
  // Class scores must grow large, while standardised values stay near 1.
  const int64_t head_scale = head_of_job(job) == Head::values ? 10 : 100;
  if (!keeps_head)
    head_of(layers_in(job, 0)).merge(Tree::table({{"init", false}, {"lr_scale", head_scale}}));
  freeze_batch_norms(job);
  // AdamW's steps do not depend on the scale of the gradients, which differs widely between
  // published weights.
  job.set("optimizer", Tree::table({{"type", "adamw"}, {"lr", 1e-4}, {"schedule", "cosine"}}));
  Tree& train = *job.find("train");
  if (train.has("epochs")) train.set("epochs", std::min<int64_t>(train.at("epochs").integer(), 10));
  // Crops as small as those for ImageNet only slow a short run.
  Tree* augment = job.find("data")->find("augment");
  if (Tree* crop = augment != nullptr ? augment->find("resized_crop") : nullptr) {
    crop->set("scale", Tree::list_of(std::vector{0.5, 1.0}));
  }
}

}  // namespace convoy
