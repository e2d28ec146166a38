#include "launch.h"

#include <sys/mman.h>

#include <cstring>
#include <numeric>
#include <stdexcept>

#include "device.h"
#include "memory.h"
#include "profiles.h"
#include "report.h"
#include "settings.h"
#include "streams.h"
#include "traps.h"

using namespace convoy::simulator;

namespace {

constexpr size_t max_argument_bytes = 4096;
constexpr unsigned max_threads_per_block = 1024;
constexpr unsigned max_blocks = 0x7fffffff;

struct Kernel {
  std::string name;
  void (*body)(void**, unsigned, unsigned);
  std::vector<size_t> argument_bytes;
  size_t most_shared_bytes = size_t{48} << 10;  ///< Until the program asks for more.
};

using Kernels = std::map<const void*, Kernel>;

/// Storage for arguments, aligned for any type that a kernel may take.
struct alignas(64) Line {
  char bytes[64];
};

struct Launch {
  Kernel kernel;
  unsigned blocks;
  unsigned threads;
  std::vector<std::vector<Line>> arguments;
  std::vector<const void*> device_pointers;
};

/// Whether the word points at a mapped page. Lower values are left alone: sizes and pairs of ints
/// would be mistaken for AddressSanitizer's shadow memory.
bool is_host_pointer(char* word) {
  const auto value = reinterpret_cast<uintptr_t>(word);
  if (value < uintptr_t{1} << 45 || value >= uintptr_t{1} << 48) return false;
  unsigned char resident = 0;
  return mincore(word - value % getpagesize(), 1, &resident) == 0;
}

/// The body gets a copy in which each device pointer leads to its backing.
void add_argument(Launch& launch, const char* argument, size_t bytes) {
  std::vector<Line> lines(bytes / sizeof(Line) + 1);
  char* copy = static_cast<char*>(std::memcpy(lines.data(), argument, bytes));
  for (size_t offset = 0; offset + sizeof(char*) <= bytes; offset += sizeof(char*)) {
    char* word = nullptr;
    std::memcpy(&word, argument + offset, sizeof word);
    if (is_device_address(word)) {
      launch.device_pointers.push_back(word);
      const char* backing = backing_of(word);
      std::memcpy(copy + offset, &backing, sizeof backing);
    } else if (is_host_pointer(word)) {
      fail("kernel ", launch.kernel.name, " was given a host pointer, at byte ", offset,
           " of argument ", launch.arguments.size());
    }
  }
  launch.arguments.push_back(std::move(lines));
}

bool hangs(const Kernel& kernel) {
  if (!injected(Fault::hang) || kernel.name != settings().faulty_kernel) return false;
  static int64_t tries = 0;
  return ++tries > settings().launches_before_hang;
}

void run(Launch& launch) {
  const std::string who = "kernel " + launch.kernel.name;
  if (injected(Fault::illegal_address) && launch.kernel.name == settings().faulty_kernel) {
    warn(who, " made an illegal access, as CONVOY_SIM_FAULT asks");
    the<Device>().sticky_error = cudaErrorIllegalAddress;
    return;
  }
  if (injected(Fault::idle) && launch.kernel.name == settings().faulty_kernel) return;
  std::vector<void*> arguments;
  arguments.reserve(launch.arguments.size());
  for (auto& argument : launch.arguments) arguments.push_back(argument.data());
  const auto trapped = run_trapping([&] {
    try {
      launch.kernel.body(arguments.data(), launch.blocks, launch.threads);
    } catch (const std::logic_error& misuse) {
      fail(who, ": ", misuse.what());
    }
  });
  if (trapped) {
    warn(who, " made an illegal access ", describe_address(*trapped));
    the<Device>().sticky_error = cudaErrorIllegalAddress;
    return;
  }
  for (const void* pointer : launch.device_pointers) check_canaries(pointer, who);
}

Kernel& registered(const void* function) {
  const auto found = the<Kernels>().find(function);
  if (found == the<Kernels>().end()) {
    fail("a kernel was launched that has no registered host body; build with -DCONVOY_TESTS=ON");
  }
  return found->second;
}

void check_limits(const Kernel& kernel, dim3 grid, dim3 block, size_t shared_bytes) {
  if (grid.y != 1 || grid.z != 1 || block.y != 1 || block.z != 1) {
    fail("kernel ", kernel.name, ": only 1-D launches are simulated");
  }
  if (shared_bytes > kernel.most_shared_bytes) {
    fail("kernel ", kernel.name, " asks for ", shared_bytes,
         " bytes of shared memory, and may have ", kernel.most_shared_bytes);
  }
  if (grid.x == 0 || grid.x > max_blocks || block.x == 0 || block.x > max_threads_per_block) {
    fail("kernel ", kernel.name, " cannot be launched with ", grid.x, " blocks of ", block.x,
         " threads");
  }
  const size_t bytes = std::reduce(kernel.argument_bytes.begin(), kernel.argument_bytes.end());
  if (bytes > max_argument_bytes) {
    fail("kernel ", kernel.name, " takes ", bytes, " bytes of arguments; the portable limit is ",
         max_argument_bytes);
  }
}

/// By threads and shared memory. A kernel's registers are not known here.
int blocks_per_multiprocessor(int threads, size_t shared_bytes) {
  const DeviceProfile card = device_profile(settings().sm);
  const int64_t reserved = card.reserved_shared_bytes;
  const int64_t by_memory = (card.shared_bytes_per_block + reserved) /
                            std::max<int64_t>(static_cast<int64_t>(shared_bytes) + reserved, 1);
  return static_cast<int>(std::min<int64_t>(
      {by_memory, card.threads_per_multiprocessor / threads, card.blocks_per_multiprocessor}));
}

}  // namespace

void convoy_register_host_body(const void* kernel, const char* name,
                               void (*body)(void**, unsigned, unsigned),
                               const size_t* argument_bytes, int argument_count) {
  const Lock lock;
  the<Kernels>()[kernel] = {name, body, {argument_bytes, argument_bytes + argument_count}};
}

CONVOY_EXPORT cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attr, const void* func) {
  return in_context([&] {
    if (func == nullptr) return cudaErrorInvalidDeviceFunction;
    if (injected(Fault::no_kernel_image)) return cudaErrorNoKernelImageForDevice;
    if (injected(Fault::no_jit)) return cudaErrorJitCompilerNotFound;
    *attr = {};
    attr->maxThreadsPerBlock = max_threads_per_block;
    attr->binaryVersion = settings().sm;
    attr->ptxVersion = injected(Fault::sm_75_code) ? 75 : settings().sm;
    return cudaSuccess;
  });
}

CONVOY_EXPORT cudaError_t cudaLaunchKernel(const void* func, dim3 gridDim, dim3 blockDim,
                                           void** args, size_t sharedMem, cudaStream_t stream) {
  return in_context([&] {
    if (injected(Fault::no_kernel_image)) return cudaErrorNoKernelImageForDevice;
    Launch launch{registered(func), gridDim.x, blockDim.x};
    check_limits(launch.kernel, gridDim, blockDim, sharedMem);
    for (size_t i = 0; i < launch.kernel.argument_bytes.size(); ++i) {
      add_argument(launch, static_cast<const char*>(args[i]), launch.kernel.argument_bytes[i]);
    }
    Stream& queue = stream_for(stream, "cudaLaunchKernel");
    if (!queue.capture) ++the<Report>().launches;
    if (launch.kernel.name.starts_with("fused_attention")) ++the<Report>().fused_attentions;
    enqueue(queue, [queued = std::move(launch)]() mutable {
      if (hangs(queued.kernel)) return false;
      run(queued);
      return true;
    });
    return cudaSuccess;
  });
}

CONVOY_EXPORT cudaError_t cudaFuncSetAttribute(const void* func, cudaFuncAttribute attr,
                                               int value) {
  return in_context([&] {
    if (attr != cudaFuncAttributeMaxDynamicSharedMemorySize)
      fail("that attribute is not simulated");
    if (value > device_profile(settings().sm).shared_bytes_per_block) return cudaErrorInvalidValue;
    registered(func).most_shared_bytes = value;
    return cudaSuccess;
  });
}

CONVOY_EXPORT cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* numBlocks,
                                                                        const void* func,
                                                                        int blockSize,
                                                                        size_t dynamicSMemSize) {
  return in_context([&] {
    const bool is_allowed = dynamicSMemSize <= registered(func).most_shared_bytes;
    *numBlocks = is_allowed ? blocks_per_multiprocessor(blockSize, dynamicSMemSize) : 0;
    return cudaSuccess;
  });
}

CONVOY_EXPORT cudaError_t cudaLaunchCooperativeKernel(const void* func, dim3 gridDim, dim3 blockDim,
                                                      void** args, size_t sharedMem,
                                                      cudaStream_t stream) {
  const unsigned room = blocks_per_multiprocessor(static_cast<int>(blockDim.x), sharedMem) *
                        device_profile(settings().sm).multiprocessors;
  if (gridDim.x > room) return remember(cudaErrorCooperativeLaunchTooLarge);
  return cudaLaunchKernel(func, gridDim, blockDim, args, sharedMem, stream);
}
