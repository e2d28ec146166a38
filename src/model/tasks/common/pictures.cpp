#include "pictures.h"

#include <algorithm>

namespace convoy {

ValueId add_picture(Builder& builder, const TaskBuilder& task, ValueId images) {
  const DataSpec& data = task.job.data;
  std::vector<double> mean;
  std::vector<double> deviation;
  for (int64_t c = 0; c < builder.type(images).columns(); ++c) {
    deviation.push_back(1 / data.std[c % data.std.size()]);
    mean.push_back(-data.mean[c % data.mean.size()] * deviation.back());
  }
  return add_normalising(builder, images, mean, deviation);
}

void require_images_like(const Builder& builder, TaskBuilder& task, size_t network, ValueId images,
                         ValueId wanted) {
  if (builder.type(images) == builder.type(wanted)) return;
  task.refuse_output(network,
                     "the network ends in {}, but it must give images of {}; check its strides, "
                     "padding and last channels",
                     format_sample_of(builder, images), format_sample_of(builder, wanted));
}

void require_unit_pixels(TaskBuilder& task) {
  const DataSpec& data = task.job.data;
  const bool is_plain = std::ranges::count(data.mean, 0.0) == std::ssize(data.mean) &&
                        std::ranges::count(data.std, 1.0) == std::ssize(data.std);
  if (is_plain || !task.job.task.content.unit_pixels) return;
  task.keys().fail_at(
      "loss",
      "\"bce\" needs pixels from 0 to 1; remove mean and std from [data], or set loss = \"l2\"");
}

void score_pictures(Builder& builder, const TaskBuilder& task, ValueId images, ValueId reference) {
  if (builder.is_training() || task.graph.scoring.white == 0) return;
  builder.program().output(output::picture, add_picture(builder, task, images));
  builder.program().output(output::reference, add_picture(builder, task, reference));
}

void score_sets(Builder& builder, TaskBuilder& task, ValueId generated, ValueId real) {
  for (const auto& [name, images] :
       {std::pair{output::generated_features, generated}, {output::real_features, real}}) {
    ValueId pictures = add_picture(builder, task, images);
    if (task.graph.scoring.white > 0) pictures = builder.apply(ops::unit_clamp(), {pictures});
    builder.program().output(name, add_features(builder, *task.features, pictures));
  }
  task.graph.scoring.features = task.features->identity;
}

void show(Builder& builder, const TaskBuilder& task, const ValueIds& panels) {
  for (size_t i = 0; i < panels.size(); ++i) {
    builder.program().output(fmt::format("panel {}", i), add_picture(builder, task, panels[i]));
  }
}

}  // namespace convoy
