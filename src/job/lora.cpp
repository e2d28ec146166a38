#include "convoy/job/lora.h"

namespace convoy {
namespace {

constexpr const char* offered_lora_key = "offered lora";
constexpr double most_lora_rank = 1e6;

}  // namespace

std::optional<LoraSpec> read_lora(Section keys) {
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

void offer_lora(const Section& owner, Tree& layers) {
  if (!owner.has("lora")) return;
  read_lora(owner);  // A long value of another type would be copied for each layer.
  for (Tree& layer : layers.items()) {
    if (layer.is(Tree::Kind::table) && !layer.has(offered_lora_key)) {
      layer.set(offered_lora_key, owner.raw("lora"));
    }
  }
}

Tree settle_lora(Tree& layer, bool takes_lora) {
  Tree offer = layer.get(offered_lora_key);
  if (offer.is(Tree::Kind::null)) return offer;
  layer.erase(offered_lora_key);
  if (takes_lora && !layer.has("lora")) layer.set("lora", offer);
  return offer;
}

}  // namespace convoy
