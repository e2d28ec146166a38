#include "convoy/job/lora.h"

namespace convoy {
namespace {

constexpr const char* offered_lora_key = "offered lora";
constexpr size_t most_lora_bytes = 256;

}  // namespace

void offer_lora(const Section& owner, Tree& layers) {
  if (!owner.has("lora")) return;
  // The model checks the value, but a long one would be copied for each layer before that.
  if (to_json(owner.raw("lora")).size() > most_lora_bytes) {
    owner.fail_at("lora", "'lora' must be a rank, or a table such as { rank = 16, alpha = 32 }");
  }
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
