#include "target.h"

#include "convoy/cluster/cards.h"
#include "convoy/engine/cuda.h"
#include "convoy/os/cores.h"
#include "convoy/os/gpu_signs.h"

namespace convoy {
namespace {

/// 0 where nothing says. A queue's name often names its cards.
int find_architecture(const std::string& gpu_type, const Site& site) {
  if (site.gpu_architecture > 0 && (gpu_type.empty() || gpu_type == site.gpu_type))
    return site.gpu_architecture;
  return architecture_of(gpu_type.empty() ? site.queue_for(true) : gpu_type);
}

/// A card that cannot be used stays unknown. Training says what is wrong with it.
GpuTarget own_gpu() {
  if (find_sign_of_gpu().empty()) return {};
  try {
    const GpuInfo gpu = load_cuda().find_gpu(0);
    return {"", fmt::format("the {}", gpu.name), gpu.architecture, gpu.total_bytes, gpu.visible};
  } catch (const Error&) {
    return {};
  }
}

GpuTarget gpu_of(const Site& site, const std::string& asked_type) {
  const std::string& type = asked_type.empty() ? site.gpu_type : asked_type;
  return {type, type.empty() ? "the site's GPU" : fmt::format("the '{}' card", type),
          find_architecture(type, site), site.gpu_memory, site.node_gpus.value_or(0)};
}

}  // namespace

bool takes_gpu(const ResourceSpec& asked, const std::optional<Site>& site) {
  if (asked.device != "auto") return asked.device == "cuda";
  if (asked.gpu_memory > 0 || !asked.gpu_type.empty()) return true;
  return site ? site->node_gpus.value_or(0) > 0 : !find_sign_of_gpu().empty();
}

GpuTarget find_gpu_target(const ResourceSpec& asked, const std::optional<Site>& site) {
  GpuTarget target =
      site || !asked.gpu_type.empty() ? gpu_of(site.value_or(Site()), asked.gpu_type) : own_gpu();
  if (asked.gpu_memory > 0) target.memory = asked.gpu_memory;
  return target;
}

Target find_target(const TrainingJob& training, const std::optional<Site>& site,
                   std::optional<Layout> layout) {
  const ResourceSpec& asked = training.job().resources;
  if (!layout) {
    layout =
        choose_layout(asked, site.value_or(Site()), takes_gpu(asked, site), training.graph().slots);
    if (!site && !layout->on_gpu && asked.threads == 0) {
      layout->threads = default_threads(std::vector(layout->ranks_per_node, find_own_cores()), 0);
    }
  }
  return {site, *layout, layout->on_gpu ? find_gpu_target(asked, site) : GpuTarget()};
}

}  // namespace convoy
