#include <algorithm>
#include <cstdlib>

#include "convoy/base/log.h"
#include "convoy/base/patience.h"
#include "convoy/base/subprocess.h"
#include "convoy/base/units.h"
#include "convoy/cluster/cards.h"
#include "convoy/comm/nccl.h"
#include "convoy/engine/cuda.h"
#include "devices.h"

namespace convoy::cli {
namespace {

bool wants_cuda_graphs() {
  const std::string choice = environment("CONVOY_GPU_GRAPHS");
  if (choice.empty() || choice == "0" || choice == "1") return choice == "1";
  throw InputError(cat("CONVOY_GPU_GRAPHS is '", choice, "'; use 1 or 0"));
}

double gpu_timeout_seconds() {
  return seconds_in_environment("CONVOY_GPU_TIMEOUT", CudaOptions().timeout_seconds);
}

/// Before any context is made, since in exclusive mode a shared GPU would merely look busy.
void require_own_gpu(const GpuInfo& gpu, Communicator& ranks) {
  const std::vector<std::string> uuids = all_gather_text(ranks, gpu.uuid);
  const auto first = std::ranges::find(uuids, gpu.uuid) - uuids.begin();
  if (first == ranks.rank()) return;
  throw Error(cat("ranks ", first, " and ", ranks.rank(), " would share one GPU (", gpu.name, ", ",
                  gpu.uuid,
                  "); start one rank per GPU, or ask for as many GPUs on each node as ranks"));
}

/// Returns its name.
std::string start_transport(const ResourceSpec& resources, double timeout_seconds, Launch& launch,
                            Tree& versions) {
  Communicator& ranks = *launch.ranks;
  if (ranks.size() == 1) {
    launch.transport = make_direct_transport(*launch.engine, ranks);
    return "none";
  }
  if (resources.transport == "mpi") {
    launch.transport = make_staged_transport(*launch.engine, ranks);
    return "mpi";
  }
  const NcclPlugin& nccl = load_nccl();
  versions.set("nccl", nccl.version().loaded);
  launch.transport = nccl.connect(*launch.engine, ranks, timeout_seconds);
  return "nccl";
}

}  // namespace

Tree start_gpu(const DeviceRequest& request, int local_rank, Launch& launch) {
  const CudaOptions options{request.tf32, request.debug_sync, gpu_timeout_seconds(),
                            wants_cuda_graphs()};
  const CudaPlugin& cuda = load_cuda();
  const GpuInfo gpu = cuda.find_gpu(local_rank);
  require_own_gpu(gpu, *launch.ranks);
  if (request.storage == DType::bf16) require_bf16("the " + gpu.name, gpu.architecture);
  std::unique_ptr<CudaEngine> started = cuda.make_engine(gpu, options);
  const CudaEngine& engine = *started;
  launch.engine = std::move(started);

  Tree versions = Tree::table();
  for (const LibraryVersion& library : cuda.versions()) versions.set(library.name, library.loaded);
  const std::string transport =
      start_transport(request.resources, options.timeout_seconds, launch, versions);
  launch.gpu_architecture = gpu.architecture;
  launch.gpu_free_bytes = engine.free_bytes();
  log_info(cat("device: cuda (", gpu.name, ", sm_", gpu.architecture, ", ",
               format_bytes(gpu.total_bytes), ", ", request.precision(), ", cuDNN ",
               versions.at("cudnn").text(), ')',
               transport == "none" ? "" : ", gradients over " + transport));
  return Tree::table({{"device", "cuda"},
                      {"gpu", Tree::table({{"index", gpu.index},
                                           {"name", gpu.name},
                                           {"uuid", gpu.uuid},
                                           {"architecture", gpu.architecture},
                                           {"total_bytes", gpu.total_bytes}})},
                      {"transport", transport},
                      {"versions", versions}});
}

}  // namespace convoy::cli
