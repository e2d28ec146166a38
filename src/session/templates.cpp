#include "convoy/session/templates.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "convoy/base/error.h"

namespace convoy {
namespace {

const std::vector<std::pair<std::string, const char*>>& shipped_templates() {
  static const std::vector<std::pair<std::string, const char*>> templates{
#include "templates.inc"
  };
  return templates;
}

Tree& part_of(Tree& table, std::string_view key) {
  return table.has(key) ? *table.find(key) : table.set(key, Tree::table());
}

std::vector<Tree>& layers_in(Tree& job, std::string_view network) {
  return part_of(part_of(part_of(job, "networks"), network), "layers").items();
}

Tree& last_sized_layer(std::vector<Tree>& layers) {
  const auto found = std::find_if(layers.rbegin(), layers.rend(), [](const Tree& layer) {
    return layer.has("units") || layer.has("channels");
  });
  ensure(found != layers.rend(), "a template's network has a head");
  return *found;
}

Tree& first_of_type(std::vector<Tree>& layers, const std::string& type) {
  const auto found =
      std::ranges::find(layers, type, [](const Tree& layer) { return layer.at("type").text(); });
  ensure(found != layers.end(), "a template has the layers that fitting knows");
  return *found;
}

/// One number where all are equal.
Tree per_axis_value(const Shape& values) {
  return std::ranges::count(values, values[0]) == std::ssize(values) ? Tree(values[0])
                                                                     : Tree::list_of(values);
}

double to_three_digits(double value) {
  std::array<char, 32> text{};
  const char* end =
      std::to_chars(text.begin(), text.end(), value, std::chars_format::scientific, 2).ptr;
  std::from_chars(text.data(), end, value);
  return value;
}

class TemplateFitter {
 public:
  TemplateFitter(Tree& job, const TemplateData& data)
      : job_(job),
        data_(data),
        task_(job.get("task").text_or("type", "classify")),
        sides_(data.train.image_shape.begin(), data.train.image_shape.end() - 1) {}

  void fit() {
    fit_batch();
    if (task_ == "language_model") return;
    if (data_.outputs > 0) fit_head();
    if (data_.is_pretrained) return;
    fit_resized_crop();
    if (task_ == "segment") crop_to_multiple(4);
    if (task_ == "classify") fit_spectral_pools();
    if (data_.outputs > 0) return normalise();
    fit_picture_task();
  }

 private:
  Tree& augment() { return part_of(part_of(job_, "data"), "augment"); }
  std::vector<Tree>& network(size_t index) {
    return layers_in(job_, job_.at("networks").keys().at(index));
  }

  /// An epoch should have some steps. SGD's rate follows the batch.
  void fit_batch() {
    Tree& train = part_of(job_, "train");
    const int64_t usual = train.at("batch").integer();
    const auto rows = static_cast<uint64_t>(data_.train.rows);
    const auto most =
        static_cast<int64_t>(std::bit_floor(std::max(rows / 8, std::min<uint64_t>(rows, 8))));
    if (usual <= most) return;
    train.set("batch", most);
    // Several ranks should still have a slot each, and batch norm enough samples.
    const int64_t micro_batch = train.integer_or("micro_batch", std::min<int64_t>(usual, 32));
    train.set("micro_batch",
              std::max(micro_batch * most / usual, std::min<int64_t>({micro_batch, most, 8})));
    Tree& optimizer = part_of(job_, "optimizer");
    if (optimizer.at("type").text() != "sgd") return;
    optimizer.set("lr", to_three_digits(optimizer.at("lr").real() * static_cast<double>(most) /
                                        static_cast<double>(usual)));
  }

  void fit_head() {
    Tree& head = head_of(job_);
    head.set(head.has("units") ? "units" : "channels", data_.outputs);
    Tree& task = part_of(job_, "task");
    if (task.integer_or("top_k", 0) >= data_.outputs) task.erase("top_k");
  }

  void normalise() {
    for (const char* key : {"mean", "std"}) {
      Tree values = Tree::list();
      for (const Tree& value : data_.statistics.at(key).items()) {
        const bool is_flat = key == std::string("std") && value.real() == 0;
        values.push(is_flat ? 1 : to_three_digits(value.real()));
      }
      part_of(job_, "data").set(key, values);
    }
  }

  /// It is for photographs. Small images and volumes get a shift instead.
  void fit_resized_crop() {
    if (!job_.at("data").get("augment").has("resized_crop")) return;
    const int64_t shortest = std::ranges::min(sides_);
    if (sides_.size() == 2 && shortest >= 64) {
      Tree& crop = part_of(augment(), "resized_crop");
      crop.set("size", std::min(crop.at("size").integer(), shortest * 7 / 8));
      return;
    }
    augment().erase("resized_crop");
    augment().set("crop_padding", shortest / 8);
  }

  /// For networks that halve their input so often, and double it again.
  void crop_to_multiple(int64_t multiple) {
    const Shape whole = sides_;
    if (std::ranges::min(whole) < multiple) {
      throw InputError(
          "this template needs sides of {} or more, but {} holds {}; convoy convert enlarges "
          "images with --size",
          multiple, data_.train.name, format_shape(data_.train.image_shape));
    }
    for (int64_t& side : sides_) side -= side % multiple;
    if (sides_ != whole) augment().set("crop", per_axis_value(sides_));
  }

  Shape sides_over(int64_t divisor) const {
    Shape part = sides_;
    for (int64_t& side : part) side = std::max<int64_t>(side / divisor, 1);
    return part;
  }

  void fit_spectral_pools() {
    int64_t divisor = 1;
    for (Tree& layer : network(0)) {
      if (layer.has("size")) layer.set("size", per_axis_value(sides_over(divisor *= 2)));
    }
  }

  void fit_picture_task() {
    crop_to_multiple(task_ == "inpaint" ? 16 : 4);
    Tree& task = part_of(job_, "task");
    task.erase("box");  // The default is the middle half.
    if (task_ == "gan") fit_gan_depth();
    if (task_ == "vae") fit_decoder_start();
    std::vector<Tree>& layers = network(task_ == "vae" ? 1 : 0);
    last_sized_layer(layers).set("channels", data_.train.image_shape.back());
    for (Tree& layer : layers) {
      if (layer.has("mode") && sides_.size() == 3) layer.set("mode", "trilinear");
    }
    if (data_.train.pixel_type != DType::f32) return;
    // Floats have no range for a last sigmoid or tanh to cover.
    normalise();
    layers.pop_back();
    if (task.text_or("loss", "") == "bce") task.set("loss", "l2");
  }

  /// The generator starts from a few pixels, and both networks get a block for each doubling.
  void fit_gan_depth() {
    int64_t blocks = 1;
    const auto can_halve = [&](int64_t side) { return side >= 8 && side % 2 == 0; };
    while (std::ranges::all_of(sides_over(2 << blocks), can_halve)) ++blocks;
    network(0).front().set("kernel", per_axis_value(sides_over(2 << blocks)));
    if (blocks == 1) return;
    first_of_type(network(0), "up").set("repeat", blocks);
    first_of_type(network(1), "down").set("repeat", blocks);
  }

  void fit_decoder_start() {
    Tree& reshape = first_of_type(network(1), "reshape");
    Shape shape = sides_over(4);
    shape.push_back(reshape.at("shape").items().back().integer());
    reshape.set("shape", Tree::list_of(shape));
    Tree* dense = &reshape;
    while (!dense->has("units")) --dense;
    dense->set("units", element_count(shape));
  }

  Tree& job_;
  const TemplateData& data_;
  std::string task_;
  Shape sides_;  // as the network gets them
};

}  // namespace

std::vector<std::string> template_names() {
  std::vector<std::string> names;
  for (const auto& entry : shipped_templates()) names.push_back(entry.first);
  return names;
}

std::string template_text(const std::string& name) {
  for (const auto& [own, text] : shipped_templates()) {
    if (own == name) return text;
  }
  throw InputError("there is no template '{}'; {}", name, suggest(name, template_names()));
}

void fit_template(Tree& job, const TemplateData& data) {
  TemplateFitter(job, data).fit();
}

Tree& head_of(Tree& job) {
  return last_sized_layer(layers_in(job, job.at("networks").keys().at(0)));
}

}  // namespace convoy
