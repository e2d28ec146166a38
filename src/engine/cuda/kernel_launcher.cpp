// Launching convoy's own kernels.

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "attention_launch.h"
#include "convoy/device/gpu_attention.h"
#include "fp32_conv.h"
#include "kernel_table.h"
#include "launcher.h"
#include "reduce_kernel.h"

namespace convoy::cuda {
namespace {

constexpr int64_t threads_per_block = 128;
constexpr int64_t most_blocks = 1 << 20;  // beyond it, threads take several cells

/// The one seam for tests: a simulated device, when preloaded, learns how to run each kernel.
void register_host_body(const CompiledKernel& kernel, const Variant& variant, const char* name) {
  using Register =
      void (*)(const void*, const char*, decltype(Variant::host_body), const size_t*, int);
  static const auto tell =
      reinterpret_cast<Register>(dlsym(RTLD_DEFAULT, "convoy_register_host_body"));
  if (tell == nullptr || variant.host_body == nullptr) return;
  const std::array argument_bytes{kernel.functor_bytes, kernel.grid_bytes};
  tell(variant.entry, name, variant.host_body, argument_bytes.data(),
       kernel.grid_bytes > 0 ? 2 : 1);
}

/// Asking about a kernel loads it. Left to its first launch, loading could wait for an exchange
/// that is itself waiting for that kernel. Returns whether there is code for this card.
bool load_variant(const CompiledKernel& kernel, const Variant& variant, const char* name) {
  register_host_body(kernel, variant, name);
  cudaFuncAttributes attributes{};
  const cudaError_t status = cudaFuncGetAttributes(&attributes, variant.entry);
  // With the last three, the driver cannot compile the portable code for this card.
  constexpr std::array no_code{cudaErrorNoKernelImageForDevice, cudaErrorInvalidDeviceFunction,
                               cudaErrorUnsupportedPtxVersion, cudaErrorJitCompilerNotFound,
                               cudaErrorJitCompilationDisabled};
  if (is_among(status, no_code)) return false;
  check(status, "loading convoy's kernels");
  return true;
}

bool load_kernel(const CompiledKernel& kernel, const char* name) {
  return load_variant(kernel, kernel.general, name) &&
         (kernel.is_aligned == nullptr || load_variant(kernel, kernel.aligned, name));
}

void load_kernels(const GpuInfo& gpu) {
  for (const CompiledKernel& kernel : compiled_kernels()) {
    if (load_kernel(kernel, kernel.name)) continue;
    throw Error(
        "this convoy has no code that the {} (sm_{}) and its driver can run, since it was built "
        "for {}; build it with -DCMAKE_CUDA_ARCHITECTURES={}{}",
        gpu.name, gpu.architecture, CONVOY_CUDA_ARCHITECTURES, gpu.architecture,
        gpu.architecture < 75 ? " and CUDA 12" : "");
  }
}

/// Whether the aligned variant can run on rows of so many columns.
bool suits_aligned(const CompiledKernel& kernel, const FunctorBytes& functor, int64_t columns) {
  return kernel.is_aligned != nullptr && columns % kernel.aligned.columns_per_cell == 0 &&
         kernel.is_aligned(functor.data());
}

template <class AnyGrid>
Launch launch_of(const Variant& variant, const FunctorBytes& bytes, const AnyGrid& given,
                 int64_t blocks, int64_t threads) {
  ensure(blocks <= INT32_MAX, "a launch has fewer than 2^31 blocks");
  return [entry = variant.entry, functor = bytes, grid = functor_bytes_of(given),
          grid_size = dim3(blocks), block_size = dim3(threads)](cudaStream_t stream) mutable {
    std::array<void*, 2> arguments{functor.data(), grid.data()};
    check(cudaLaunchKernel(entry, grid_size, block_size, arguments.data(), 0, stream),
          "launching a kernel");
  };
}

int attribute_of(const GpuInfo& gpu, cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, gpu.index), "describing itself");
  return value;
}

/// It depends on the kind of card alone, and not on what else is running there.
bool can_hold(const GpuInfo& gpu, const void* entry, const ScanCommand& scan) {
  constexpr const char* doing = "sizing a recurrent layer's kernel";
  cudaFuncAttributes kernel{};
  check(cudaFuncGetAttributes(&kernel, entry), doing);
  const int most_shared_bytes = attribute_of(gpu, cudaDevAttrMaxSharedMemoryPerBlockOptin) -
                                static_cast<int>(kernel.sharedSizeBytes);
  if (attribute_of(gpu, cudaDevAttrCooperativeLaunch) == 0 ||
      scan.shared_bytes > most_shared_bytes) {
    return false;
  }
  // The limit belongs to the kernel, which layers of other sizes share.
  check(cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize, most_shared_bytes),
        doing);
  int per_processor = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_processor, entry, scan.threads_per_block,
                                                      scan.shared_bytes),
        doing);
  return scan.blocks <= int64_t{per_processor} * attribute_of(gpu, cudaDevAttrMultiProcessorCount);
}

/// These kernels are loaded as they are prepared, since most jobs need few of them or none.
Launch launch_of(const ConvProduct& product) {
  const CompiledKernel& kernel = compiled_product(product.pass, product.tile_columns);
  const Variant& variant = product.is_aligned ? kernel.aligned : kernel.general;
  ensure(load_variant(kernel, variant, kernel.name), "all kernels are built for the same cards");
  return launch_of(variant, functor_bytes_of(product.unfolding), product.operands, product.blocks,
                   ProductTile::threads);
}

Launch launch_of(const AttentionLaunch& launch) {
  const CompiledKernel kernel{
      attention_kernel_name(launch.kernel),
      Form::product,
      sizeof launch.operands,
      0,
      {attention_entry(launch), 1, CONVOY_HOST_BODY(attention_host_body(launch))}};
  ensure(load_kernel(kernel, kernel.name), "all kernels are built for the same cards");
  return launch_of(kernel.general, functor_bytes_of(launch.operands), Grid{}, launch.blocks,
                   attention_block_threads);
}

Launch in_turn(std::vector<Launch> launches) {
  return [all = std::move(launches)](cudaStream_t stream) {
    for (const Launch& launch : all) launch(stream);
  };
}

}  // namespace

KernelLauncher::KernelLauncher(const GpuInfo& gpu, const CustomKernels& custom)
    : gpu_(gpu), custom_(custom) {
  load_kernels(gpu);
}

const CompiledKernel& KernelLauncher::find_kernel(const char* name) const {
  if (const CustomKernel* custom = find_custom_kernel(custom_, name)) {
    const CompiledKernel& kernel = load_custom_kernel(*custom);
    if (load_kernel(kernel, name)) return kernel;
    throw Error(
        "this program's custom layers have no code that the {} and its driver can run; build it "
        "with -DCMAKE_CUDA_ARCHITECTURES={} and CUDA {}",
        gpu_.name, gpu_.architecture, CUDART_VERSION / 1000);
  }
  const std::span<const CompiledKernel> table = compiled_kernels();
  const auto kernel = std::ranges::find(table, std::string_view(name), &CompiledKernel::name);
  if (kernel == table.end())
    throw Error(
        "internal error, please report it: the kernel '{}' was not compiled into this convoy",
        name);
  return *kernel;
}

Launch KernelLauncher::prepare(const MapCommand& command) const {
  if (command.rows == 0 || command.columns == 0) return {};
  const CompiledKernel& kernel = find_kernel(command.kernel);
  const bool is_pointwise = kernel.form != Form::map;
  ensure(kernel.form != Form::flat || command.rows == 1, "a flat kernel has one row");
  // A pointwise thread counts cells in 32 bits, and a cell has four columns or more.
  const bool is_aligned =
      suits_aligned(kernel, command.functor, command.columns) &&
      (!is_pointwise || checked_mul(command.rows, command.columns) / 4 <= INT32_MAX);
  const Variant& variant = is_aligned ? kernel.aligned : kernel.general;
  const int64_t cells_per_row = ceil_div(command.columns, variant.columns_per_cell);
  Grid grid{command.columns, cells_per_row, checked_mul(command.rows, cells_per_row)};
  int64_t blocks = std::min(ceil_div(grid.cells, threads_per_block), most_blocks);
  if (is_aligned && is_pointwise) {
    grid.band = round_up(ceil_div(grid.cells, pointwise_cells),
                         kernel.form == Form::flat ? 1 : cells_per_row);
    blocks = ceil_div(grid.band, threads_per_block);
  }
  return launch_of(variant, command.functor, grid, blocks, threads_per_block);
}

Launch KernelLauncher::prepare(const ReduceCommand& command) const {
  const CompiledKernel& kernel = find_kernel(command.kernel);
  const kernels::ReduceTree& tree = command.pass.tree;
  // Along rows a cell holds lanes, so both the row and a turn of the lanes must be whole cells.
  const int64_t columns = command.direction == kernels::Direction::along_rows
                              ? std::gcd(tree.length, tree.lanes)
                              : tree.inner;
  const bool is_aligned =
      !command.pass.merges_parts && suits_aligned(kernel, command.functor, columns);
  const Variant& variant = is_aligned ? kernel.aligned : kernel.general;
  const ReduceGrid grid{command.pass, results_per_block(variant.columns_per_cell, tree.lanes)};
  return launch_of(variant, command.functor, grid,
                   kernels::count_blocks(tree, command.direction, grid.results), reduce_threads);
}

Launch KernelLauncher::prepare(const ScanCommand& command) const {
  const void* entry = find_kernel(command.kernel).general.entry;
  if (!can_hold(gpu_, entry, command)) return {};
  return [entry, scan = command](cudaStream_t stream) mutable {
    void* argument = scan.functor.data();
    check(cudaLaunchCooperativeKernel(entry, dim3(scan.blocks), dim3(scan.threads_per_block),
                                      &argument, scan.shared_bytes, stream),
          "launching a recurrent layer's kernel");
  };
}

Launch KernelLauncher::prepare(const ConvCommand& command) const {
  const ConvProducts all = products_of(command);
  auto launches =
      transformed(all.products, [](const ConvProduct& product) { return launch_of(product); });
  if (all.sum_of_parts) launches.push_back(prepare(*all.sum_of_parts));
  return in_turn(std::move(launches));
}

bool KernelLauncher::fuses_attention() const {
  if (gpu_.architecture < fused_attention_architecture) return false;
  // The driver may have compiled an older card's portable code, which lacks these kernels.
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, compiled_kernels().front().general.entry),
        "loading convoy's kernels");
  return attributes.ptxVersion >= fused_attention_architecture;
}

Launch KernelLauncher::prepare(const AttentionCommand& command) const {
  if (!has_fused_gpu_kernel(command) || !fuses_attention()) return {};
  ensure(kernels::all_aligned(command.q, command.k, command.v, command.y, command.dy, command.dq,
                              command.dk, command.dv),
         "attention's tensors start at multiples of 16 bytes");
  return in_turn(transformed(launches_of(command),
                             [](const AttentionLaunch& launch) { return launch_of(launch); }));
}

}  // namespace convoy::cuda
