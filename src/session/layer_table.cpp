// Shortening plan's table of layers, in which a deep transformer would take hundreds of lines.
#include <algorithm>
#include <span>

#include "convoy/session/plan.h"

namespace convoy {
namespace {

using LayerSpan = std::span<const LayerCost>;

/// "blocks.3" for "blocks.3.norm1", and nothing for a layer outside a numbered block.
std::string copy_of(const LayerCost& layer) {
  const std::vector<std::string> words = split(layer.name, '.');
  return words.size() > 2 && is_digits(words[1]) ? fmt::format("{}.{}", words[0], words[1]) : "";
}

/// The first layer, with all that follow it in the same copy of a block.
LayerSpan first_copy(LayerSpan layers) {
  const std::string copy = copy_of(layers[0]);
  size_t count = 1;
  while (!copy.empty() && count < layers.size() && copy_of(layers[count]) == copy) ++count;
  return layers.first(count);
}

bool are_alike(LayerSpan one, LayerSpan other) {
  const auto figures = [](const LayerCost& layer) {
    return std::tie(layer.type, layer.shape, layer.parameters, layer.activation_bytes, layer.flops);
  };
  return !copy_of(one[0]).empty() && !copy_of(other[0]).empty() &&
         std::ranges::equal(one, other, {}, figures, figures);
}

LayerCost total_of(LayerSpan copies, const LayerCost& model) {
  LayerCost total{.name = fmt::format("{} to {}", copy_of(copies.front()), copy_of(copies.back())),
                  .type = "like " + copy_of(model),
                  .shape = copies.back().shape};
  for (const LayerCost& layer : copies) {
    total.parameters += layer.parameters;
    total.activation_bytes += layer.activation_bytes;
    total.flops += layer.flops;
  }
  return total;
}

}  // namespace

std::vector<LayerCost> fold_repeats(const std::vector<LayerCost>& layers) {
  constexpr size_t least_copies = 2;
  std::vector<LayerCost> rows;
  for (LayerSpan rest = layers; !rest.empty();) {
    const LayerSpan shown = first_copy(rest);
    append(rows, shown);
    rest = rest.subspan(shown.size());
    size_t alike = 0;
    while (alike < rest.size() && are_alike(shown, first_copy(rest.subspan(alike)))) {
      alike += shown.size();
    }
    if (alike < least_copies * shown.size()) continue;
    rows.push_back(total_of(rest.first(alike), shown[0]));
    rest = rest.subspan(alike);
  }
  return rows;
}

}  // namespace convoy
