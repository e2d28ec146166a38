// Custom layers' kernels, which a user's program carries as the bytes of a shared library.

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <map>

#include "convoy/base/error.h"
#include "convoy/engine/cuda_kernel.h"
#include "launcher.h"

namespace convoy::cuda {
namespace {

/// The loader wants a path. The file stays open, so that no other library gets the same one.
std::string as_file_in_memory(std::string_view bytes) {
  const int file = memfd_create("convoy_cuda_kernels", MFD_CLOEXEC);
  while (file >= 0 && !bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0) break;
    bytes.remove_prefix(written);
  }
  if (!bytes.empty()) {
    throw Error("cannot unpack a custom layer's GPU kernels: {}", std::strerror(errno));
  }
  return fmt::format("/proc/self/fd/{}", file);
}

const CompiledKernel* load_table(const CompiledFunctor& functor) {
  if (functor.cuda_library == nullptr) {
    throw Error(
        "this program's custom layers were built without CUDA; configure its project with"
        " -DCONVOY_CUDA=ON and build it again, or use --device cpu");
  }
  const std::string path = as_file_in_memory({functor.cuda_library, functor.cuda_library_bytes});
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "convoy_functor_kernels") : nullptr;
  if (entry == nullptr) {
    throw Error(
        "cannot load a custom layer's GPU kernels: {}; build this program with the CUDA toolkit "
        "that convoy was built with",
        dlerror());
  }
  return reinterpret_cast<const CompiledKernel* (*)()>(entry)();
}

}  // namespace

const CompiledKernel& load_custom_kernel(const CustomKernel& kernel) {
  static std::map<const CompiledFunctor*, const CompiledKernel*> tables;
  const CompiledKernel*& table = tables[kernel.functor];
  if (table == nullptr) table = load_table(*kernel.functor);
  return table[kernel.index];
}

}  // namespace convoy::cuda
