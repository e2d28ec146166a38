#include "lora.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "convoy/graph/adapters.h"
#include "convoy/job/lora.h"
#include "convoy/ops/ops.h"

namespace convoy {

std::optional<LoraSpec> read_lora(Section keys) {
  constexpr double most_lora_rank = 1e6;
  if (!keys.has("lora")) return std::nullopt;
  if (keys.has("lora", Tree::Kind::table)) {
    Section table = keys.section("lora");
    table.allow({"rank", "alpha", "dropout"});
    const int64_t rank = table.integer("rank", {1, most_lora_rank});
    return LoraSpec{rank, table.real("alpha", {1e-9, 1e9}, 2 * static_cast<double>(rank)),
                    table.real("dropout", {0, 0.999}, 0)};
  }
  if (keys.has("lora", Tree::Kind::boolean)) {
    if (!keys.flag("lora", false)) return std::nullopt;
    keys.fail_at("lora",
                 "'lora' needs a rank; write lora = 16, or lora = { rank = 16, alpha = 32 }");
  }
  const int64_t rank = keys.integer("lora", {0, most_lora_rank});
  if (rank == 0) return std::nullopt;
  return LoraSpec{rank, 2 * static_cast<double>(rank)};
}

ValueId add_lora_update(Builder& builder, const AdaptedLinear& linear, ValueId x,
                        const LoraSpec& lora) {
  const int64_t width = builder.type(x).columns();
  const auto scale = static_cast<float>(lora.alpha / static_cast<double>(lora.rank));
  // This is the bound of PyTorch's kaiming_uniform_ with a = sqrt(5).
  const auto bound = static_cast<float>(1 / std::sqrt(static_cast<double>(width)));
  const Initialiser random = uniform(bound, builder.random_key(linear.name + lora_a_suffix));
  const auto factor = [&](bool is_first, int64_t outputs, int64_t inputs) {
    const char* suffix = is_first != linear.is_transposed ? lora_a_suffix : lora_b_suffix;
    const Shape shape = linear.is_transposed ? Shape{inputs, outputs} : Shape{outputs, inputs};
    return builder.parameter(linear.name + suffix, shape, is_first ? random : constant(0));
  };

  const bool was_frozen = std::exchange(builder.use.layer.is_frozen, false);
  const ValueId first = factor(true, lora.rank, width);
  const ValueId second = factor(false, linear.units, lora.rank);
  builder.use.layer.is_frozen = was_frozen;
  // A network without an optimizer only measures, and has no place in checkpoints.
  if (builder.use.optimizer) {
    builder.declare({linear.name + lora_scale_suffix, {1}, Variable::Role::state, constant(scale)});
  }

  const OpPtr product = linear.is_transposed ? ops::matmul() : ops::dense();
  // The scale costs least between the two products, where the tensor has only `rank` columns.
  const ValueId thin = builder.apply(ops::scale(scale), {builder.apply(product, {x, first})});
  return builder.apply(product, {thin, second});
}

void hand_down_lora(NetworkSpec& network) {
  std::map<std::string, bool> is_taken;  // by the place of the offer in the job file
  for (LayerSpec& layer : network.layers) {
    const auto type = std::ranges::find(layer_types(), layer.type, &LayerType::name);
    // An unknown type gets its own error later.
    const bool takes_lora = type == layer_types().end() || is_among("lora", type->keys);
    Tree offer = Tree::table({{"lora", settle_lora(layer.table, takes_lora)}});
    if (offer.at("lora").is(Tree::Kind::null) ||
        !read_lora({offer, fmt::format("[networks.{}]", network.name)}))
      continue;
    is_taken[offer.at("lora").origin] |= takes_lora;
  }
  for (const auto& [origin, taken] : is_taken) {
    if (taken) continue;
    throw JobError(
        "{}: 'lora' is for dense and attention layers, and reaches none from here; remove it",
        origin);
  }
}

}  // namespace convoy
