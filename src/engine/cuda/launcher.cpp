#include "launcher.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "functor_library.h"
#include "kernel_table.h"

namespace convoy::cuda {
namespace {

constexpr int64_t threads_per_block = 128;
constexpr int64_t most_blocks = 1 << 20;  // beyond it, threads take several cells

/// The one seam for tests: a simulated device, when preloaded, learns how to run each kernel.
void register_host_body(const CompiledKernel& kernel, const char* name) {
  using Register =
      void (*)(const void*, const char*, decltype(CompiledKernel::host_body), const size_t*, int);
  static const auto tell =
      reinterpret_cast<Register>(dlsym(RTLD_DEFAULT, "convoy_register_host_body"));
  if (tell == nullptr) return;
  const std::array argument_bytes{kernel.functor_bytes, sizeof(Grid)};
  tell(kernel.entry, name, kernel.host_body, argument_bytes.data(), argument_bytes.size());
}

/// Asking about a kernel loads it. Left to its first launch, loading could wait for an exchange
/// that is itself waiting for that kernel. Returns whether there is code for this card.
bool load_kernel(const CompiledKernel& kernel, const char* name) {
  register_host_body(kernel, name);
  cudaFuncAttributes attributes{};
  const cudaError_t status = cudaFuncGetAttributes(&attributes, kernel.entry);
  // With the last three, the driver cannot compile the portable code for this card.
  constexpr std::array no_code{cudaErrorNoKernelImageForDevice, cudaErrorInvalidDeviceFunction,
                               cudaErrorUnsupportedPtxVersion, cudaErrorJitCompilerNotFound,
                               cudaErrorJitCompilationDisabled};
  if (std::ranges::count(no_code, status) > 0) return false;
  check(status, "loading convoy's kernels");
  return true;
}

void load_kernels(const GpuInfo& gpu) {
  for (const CompiledKernel& kernel : compiled_kernels()) {
    if (load_kernel(kernel, kernel.name)) continue;
    throw Error(cat("this convoy has no code that the ", gpu.name, " (sm_", gpu.architecture,
                    ") and its driver can run, since it was built for ", CONVOY_CUDA_ARCHITECTURES,
                    "; build it with -DCMAKE_CUDA_ARCHITECTURES=", gpu.architecture,
                    gpu.architecture < 75 ? " and CUDA 12" : ""));
  }
}

cudaDataType type_in_cublas(DType type) {
  if (type == DType::f32) return CUDA_R_32F;
  return type == DType::bf16 ? CUDA_R_16BF : CUDA_R_16F;
}

/// To column-major cuBLAS our matrices look transposed, so it computes c' = b' a'.
cublasStatus_t multiply(cublasHandle_t blas, const GemmCommand& c) {
  constexpr float one = 1;
  constexpr float zero = 0;
  const auto operation = [](bool transpose) { return transpose ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const int64_t a_stride = c.transpose_a ? c.m : c.k;
  const int64_t b_stride = c.transpose_b ? c.k : c.n;
  if (c.factor_type == DType::f32) {
    return cublasSgemm_64(blas, operation(c.transpose_b), operation(c.transpose_a), c.n, c.m, c.k,
                          &one, static_cast<const float*>(c.b), b_stride,
                          static_cast<const float*>(c.a), a_stride, &zero, static_cast<float*>(c.c),
                          c.n);
  }
  const cudaDataType factors = type_in_cublas(c.factor_type);
  return cublasGemmEx_64(blas, operation(c.transpose_b), operation(c.transpose_a), c.n, c.m, c.k,
                         &one, c.b, factors, b_stride, c.a, factors, a_stride, &zero, c.c,
                         type_in_cublas(c.result_type), c.n, CUBLAS_COMPUTE_32F,
                         CUBLAS_GEMM_DEFAULT);
}

}  // namespace

Launcher::Launcher(const GpuInfo& gpu, cudaStream_t compute, const CudaOptions& options)
    : gpu_(gpu), compute_(compute), tf32_(options.tf32), custom_(*options.custom) {
  load_kernels(gpu);

  cublasHandle_t blas = nullptr;
  check(cublasCreate(&blas), "starting");
  blas_.reset(blas);
  check(cublasSetStream(blas, compute), "starting");
  // Without the flag, partial sums of a narrow result may be added in its own type.
  const auto mode =
      static_cast<cublasMath_t>((tf32_ ? CUBLAS_TF32_TENSOR_OP_MATH : CUBLAS_DEFAULT_MATH) |
                                CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  check(cublasSetMathMode(blas, mode), "starting");

  cudnnHandle_t dnn = nullptr;
  check(cudnnCreate(&dnn), "starting");
  dnn_.reset(dnn);
  check(cudnnSetStream(dnn, compute), "starting");
}

Launch Launcher::prepare(const Command& command) {
  if (const auto* map = std::get_if<MapCommand>(&command)) return prepare_map(*map);
  if (const auto* gemm = std::get_if<GemmCommand>(&command)) return prepare_gemm(*gemm);
  return prepare_conv(std::get<ConvCommand>(command));
}

const CompiledKernel& Launcher::find_kernel(const char* name) const {
  if (const CustomKernel* custom = find_custom_kernel(custom_, name)) {
    const CompiledKernel& kernel = load_custom_kernel(*custom);
    if (load_kernel(kernel, name)) return kernel;
    throw Error(cat("this program's custom layers have no code that the ", gpu_.name,
                    " and its driver can run; build it with -DCMAKE_CUDA_ARCHITECTURES=",
                    gpu_.architecture, " and CUDA ", CUDART_VERSION / 1000));
  }
  const std::span<const CompiledKernel> table = compiled_kernels();
  const auto kernel = std::ranges::find(table, std::string_view(name), &CompiledKernel::name);
  if (kernel == table.end()) throw Error(cat("the kernel '", name, "' is in no kernel list"));
  return *kernel;
}

Launch Launcher::prepare_map(const MapCommand& command) const {
  if (command.rows == 0 || command.columns == 0) return {};
  const CompiledKernel& kernel = find_kernel(command.kernel);
  const int64_t cells_per_row = ceil_div(command.columns, kernel.columns_per_cell);
  Grid grid{command.columns, cells_per_row, checked_mul(command.rows, cells_per_row)};
  const auto blocks =
      static_cast<unsigned>(std::min(ceil_div(grid.cells, threads_per_block), most_blocks));
  return [entry = kernel.entry, functor = command.functor, grid,
          blocks](cudaStream_t stream) mutable {
    std::array<void*, 2> arguments{functor.data(), &grid};
    check(
        cudaLaunchKernel(entry, dim3(blocks), dim3(threads_per_block), arguments.data(), 0, stream),
        "launching a kernel");
  };
}

Launch Launcher::prepare_gemm(const GemmCommand& command) {
  const std::string doing = cat("multiplying ", name_of(command.factor_type), " matrices of ",
                                command.m, 'x', command.k, " and ", command.k, 'x', command.n);
  return [this, c = command, doing](cudaStream_t stream) {
    ensure(stream == compute_, "matrix products run on the compute stream");
    // With a workspace of its own, cuBLAS would choose algorithms by what it could allocate.
    check(cublasSetWorkspace(blas_.get(), c.workspace, c.workspace_bytes), doing.c_str());
    check(multiply(blas_.get(), c), doing.c_str());
  };
}

Launch Launcher::prepare_conv(const ConvCommand& command) {
  const ConvPlan* plan = nullptr;
  try {
    const PlanTarget target{.handle = dnn_.get(), .tf32 = tf32_};
    plan = &plans_.try_emplace({command.pass, command.shape, command.alignment}, command, target)
                .first->second;
  } catch (const Error& error) {
    throw Error(cat(describe(command), tf32_ ? " (as tf32)" : "", ": ", error.what()),
                error.status());
  }
  ensure(plan->workspace_bytes() <= command.workspace_bytes, "a grant depends on the shape alone");
  return [this, plan, doing = "running " + describe(command),
          pack = std::make_shared<Descriptor>(ConvPlan::bind(command))](cudaStream_t stream) {
    ensure(stream == compute_, "convolutions run on the compute stream");
    check(cudnnBackendExecute(dnn_.get(), plan->plan().get(), pack->get()), doing.c_str());
  };
}

std::string Launcher::device_profile() const {
  std::string json;
#if CUDNN_VERSION >= 90800
  Descriptor profile(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  profile.set_one(CUDNN_ATTR_DEVICEPROP_HANDLE, CUDNN_TYPE_HANDLE, dnn_.get());
  profile.finalise("describing the device");
  json.resize(profile.read(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, 0, nullptr));
  profile.read(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, std::ssize(json),
               json.data());
#endif
  return json.substr(0, json.find('\0'));
}

}  // namespace convoy::cuda
