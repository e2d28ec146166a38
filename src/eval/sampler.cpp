#include "convoy/eval/sampler.h"

#include <algorithm>
#include <cmath>

namespace convoy {
namespace {

constexpr int64_t panel_gap = 2;
constexpr int64_t usual_lines = 8;
constexpr int64_t most_class_lines = 20;
constexpr int64_t most_usual_pixels = 2 << 20;

const TensorType& panel_type(const Graph& graph) {
  return graph.sample.type(graph.sample.outputs().at(0).value);
}

/// Of more channels than can be shown, the first.
Picture panel_shape(const TensorType& type) {
  return {type.shape.end()[-3], type.shape.end()[-2], type.columns() == 3 ? 3 : 1};
}

int64_t samples_per_line(const Graph& graph, int64_t count) {
  const auto panels = static_cast<double>(graph.sample.outputs().size());
  if (graph.scoring.conditions > 0) return std::min(count, usual_lines);
  return std::llround(std::ceil(std::sqrt(static_cast<double>(count) / panels)));
}

/// With values as the program gave them.
Picture panel_of(std::span<const float> values, const TensorType& type) {
  Picture panel = panel_shape(type);
  const int64_t pixels = panel.height * panel.width;
  const int64_t first = type.shape.size() == 5 ? type.shape[1] / 2 * pixels : 0;
  for (int64_t pixel = first; pixel < first + pixels; ++pixel) {
    for (int64_t c = 0; c < panel.channels; ++c) {
      panel.values.push_back(values[pixel * type.columns() + c]);
    }
  }
  return panel;
}

/// Pixels without a fixed range are stretched, a sample's panels all alike.
void bring_into_range(std::vector<Picture>& panels, bool stretch) {
  float black = stretch ? INFINITY : 0;
  float white = stretch ? -INFINITY : 1;
  for (size_t i = 0; stretch && i < panels.size(); ++i) {
    black = std::min(black, std::ranges::min(panels[i].values));
    white = std::max(white, std::ranges::max(panels[i].values));
  }
  for (Picture& panel : panels) {
    for (float& value : panel.values) {
      const float share = (value - black) / (white - black);
      value = std::isnan(share) ? 0 : std::clamp(share, 0.0F, 1.0F) * 255;
    }
  }
}

void paste(const Picture& panel, int64_t line, int64_t column, Picture& grid) {
  const int64_t line_values = panel.width * panel.channels;
  const int64_t top = panel_gap + line * (panel.height + panel_gap);
  const int64_t left = panel_gap + column * (panel.width + panel_gap);
  for (int64_t y = 0; y < panel.height; ++y) {
    std::copy_n(&panel.values[y * line_values], line_values,
                &grid.values[((top + y) * grid.width + left) * grid.channels]);
  }
}

}  // namespace

bool draws_pictures(const Graph& graph) {
  return !graph.sample.outputs().empty() && graph.sample.output_type(output::scores) == nullptr;
}

SampleRequest usual_grid(const Graph& graph) {
  const Picture panel = panel_shape(panel_type(graph));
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
  const Picture panel = panel_shape(panel_type(graph));
  const int64_t across = samples_per_line(graph, count);
  return {panel_gap + ceil_div(count, across) * (panel.height + panel_gap),
          panel_gap + across * std::ssize(graph.sample.outputs()) * (panel.width + panel_gap),
          panel.channels};
}

int64_t grid_host_bytes(const Graph& graph, int64_t row_bytes) {
  if (!draws_pictures(graph)) return 0;
  constexpr int64_t bytes_per_value = 4 + 4 + 3;  // the grid, a sample's panels, and the encoder
  const Picture grid = grid_shape(graph, usual_grid(graph).count);
  return Inference::slot_bytes(graph.sample, graph.micro_batch, row_bytes) +
         bytes_per_value * grid.height * grid.width * grid.channels;
}

Sampler::Sampler(const Rank& rank, int64_t row_bytes)
    : graph_(rank.graph), inference_(rank, rank.graph.sample, rank.plan.sample, 1, row_bytes) {}

int64_t Sampler::count_for(const SampleRequest& request, const Dataset* inputs) const {
  if (!graph_.sample.reads(Feed::images)) return request.count;
  return std::min(request.count, inputs->info().rows);
}

void Sampler::draw(const SampleRequest& request, Dataset* inputs, const Use& use) {
  const int64_t count = count_for(request, inputs);
  const int64_t conditions = std::max<int64_t>(graph_.scoring.conditions, 1);
  InferenceSlot& slot = inference_.slots()[0];
  for (int64_t first = 0; first < count; first += graph_.micro_batch) {
    const int64_t size = std::min(graph_.micro_batch, count - first);
    slot.pad(size);
    slot.info = {request.seed, static_cast<uint32_t>(first)};
    for (int64_t i = 0; i < size; ++i) {
      const auto next = static_cast<int32_t>((first + i) / usual_lines % conditions);
      slot.labels[i] = request.label >= 0 ? request.label : next;
      if (!graph_.sample.reads(Feed::images)) continue;
      const int64_t rows = inputs->info().rows;
      const int64_t row = (share_of({0, rows}, count, first + i).begin + request.seed) % rows;
      slot.read(*inputs, {row, row + 1}, i);
    }
    inference_.run(1);
    for (int64_t i = 0; i < size; ++i) {
      std::vector<Picture> panels;
      for (const Output& output : graph_.sample.outputs()) {
        panels.push_back(panel_of(slot.output(output.name, i), graph_.sample.type(output.value)));
      }
      bring_into_range(panels, graph_.scoring.white == 0);
      use(first + i, panels);
    }
  }
}

Picture Sampler::grid(const SampleRequest& request, Dataset* inputs) {
  const int64_t count = count_for(request, inputs);
  const int64_t across = samples_per_line(graph_, count);
  Picture grid = grid_shape(graph_, count);
  grid.values.assign(grid.height * grid.width * grid.channels, 255);
  draw(request, inputs, [&](int64_t index, const std::vector<Picture>& panels) {
    int64_t column = index % across * std::ssize(panels);
    for (const Picture& panel : panels) paste(panel, index / across, column++, grid);
  });
  return grid;
}

}  // namespace convoy
