#include "convoy/eval/sampler.h"

#include <algorithm>
#include <cmath>

#include "convoy/io/image/grid.h"
#include "convoy/io/image/pictures.h"

namespace convoy {
namespace {

constexpr int64_t usual_lines = 8;
constexpr int64_t most_class_lines = 20;
constexpr int64_t most_usual_pixels = 2 << 20;

/// A panel shows one output of the program. Of more channels than can be shown, it has the first.
ImageFormat panel_format(const Graph& graph) {
  const TensorType& type = graph.sample.type(graph.sample.outputs().at(0).value);
  return {type.shape.end()[-3], type.shape.end()[-2], type.columns() == 3 ? 3 : 1};
}

int64_t samples_per_line(const Graph& graph, int64_t count) {
  const auto panels = static_cast<double>(graph.sample.outputs().size());
  if (graph.scoring.conditions > 0) return std::min(count, usual_lines);
  return std::llround(std::ceil(std::sqrt(static_cast<double>(count) / panels)));
}

Picture panel_of(std::span<const float> values, const TensorType& type) {
  return middle_slice({type.shape.begin() + 1, type.shape.end()}, type.columns() == 3 ? 3 : 1,
                      [&](int64_t index) { return values[index]; });
}

}  // namespace

bool draws_pictures(const Graph& graph) {
  return !graph.sample.outputs().empty() && graph.sample.output_type(output::scores) == nullptr;
}

SampleRequest usual_grid(const Graph& graph) {
  const ImageFormat panel = panel_format(graph);
  const int64_t panels = std::ssize(graph.sample.outputs());
  const int64_t classes = std::min(graph.scoring.conditions, most_class_lines);
  // Grids come out about square.
  const int64_t wanted = classes > 0   ? classes * usual_lines
                         : panels == 1 ? usual_lines * usual_lines
                                       : panels * 16;
  return {
      std::clamp<int64_t>(most_usual_pixels / (panels * panel.height * panel.width), 1, wanted)};
}

Picture grid_shape(const Graph& graph, int64_t count) {
  const int64_t across = samples_per_line(graph, count);
  const ImageFormat grid = PictureGrid::format_for(panel_format(graph), ceil_div(count, across),
                                                   across * std::ssize(graph.sample.outputs()));
  return {grid.height, grid.width, grid.channels};
}

int64_t grid_host_bytes(const Graph& graph) {
  if (!draws_pictures(graph)) return 0;
  constexpr int64_t bytes_per_value = 4 + 4 + 3;  // the grid, a sample's panels, and the encoder
  const Picture grid = grid_shape(graph, usual_grid(graph).count);
  return Inference::slot_bytes(graph.sample, graph.micro_batch) +
         bytes_per_value * grid.height * grid.width * grid.channels;
}

Sampler::Sampler(const Rank& rank)
    : graph_(rank.graph), inference_(rank, rank.graph.sample, rank.plan.sample, 1) {}

int64_t Sampler::count_for(const SampleRequest& request, const Dataset* inputs) const {
  if (!graph_.sample.reads(field::image)) return request.count;
  return std::min(request.count, inputs->info().rows);
}

void Sampler::draw(const SampleRequest& request, Dataset* inputs, const Use& use) {
  const int64_t count = count_for(request, inputs);
  const int64_t conditions = std::max<int64_t>(graph_.scoring.conditions, 1);
  InferenceSlot& slot = inference_.slots()[0];
  for (int64_t first = 0; first < count; first += graph_.micro_batch) {
    const int64_t size = std::min(graph_.micro_batch, count - first);
    slot.rows.pad(size);
    slot.info = {request.seed, static_cast<uint32_t>(first)};
    for (int64_t i = 0; i < size; ++i) {
      const auto next = static_cast<int32_t>((first + i) / usual_lines % conditions);
      if (auto* label = slot.rows.find<int32_t>(field::label, i)) {
        *label = request.label >= 0 ? request.label : next;
      }
      if (!graph_.sample.reads(field::image)) continue;
      const int64_t rows = inputs->info().rows;
      const int64_t row = (share_of({0, rows}, count, first + i).begin + request.seed) % rows;
      slot.read(*inputs, {row, row + 1}, i);
    }
    inference_.run(1);
    for (int64_t i = 0; i < size; ++i) {
      auto panels = transformed(graph_.sample.outputs(), [&](const Output& output) {
        return panel_of(slot.output(output.name, i), graph_.sample.type(output.value));
      });
      scale_to_levels(panels, graph_.scoring.white == 0);
      use(first + i, panels);
    }
  }
}

Picture Sampler::grid(const SampleRequest& request, Dataset* inputs) {
  const int64_t count = count_for(request, inputs);
  const int64_t across = samples_per_line(graph_, count);
  PictureGrid grid(panel_format(graph_), ceil_div(count, across),
                   across * std::ssize(graph_.sample.outputs()));
  draw(request, inputs, [&](int64_t index, const std::vector<Picture>& panels) {
    int64_t column = index % across * std::ssize(panels);
    for (const Picture& panel : panels) grid.put(image_of(panel), index / across, column++);
  });
  return picture_of(grid.image());
}

}  // namespace convoy
