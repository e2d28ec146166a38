// Faults planted in one process, each beside its correct twin, and the injected failures.
#include <cublas_v2.h>
#include <nccl.h>

#include <csignal>
#include <filesystem>

#include "child.h"
#include "support/catch.h"
#include "support/scratch.h"

namespace convoy::simulator_test {
namespace {

const Problem small_convolution{
    {{{{2, 8, 8, 8}}, {{8, 8, 3, 3}}, {{2, 8, 8, 8}}}}, {1, 1}, {1, 1}, {1, 1}};

/// Both ways of protecting device memory; the first needs a processor that has the keys.
Environment either_protection() {
  return {{"PROTECTION_KEYS", GENERATE("1", "0")}};
}

TEST_CASE("The lazy schedule exposes a missing wait") {
  const auto program = [](bool waits) {
    return run_child([=] {
      cudaStream_t producer = new_stream();
      cudaStream_t consumer = new_stream();
      float* made = device_floats(1);
      ok(add(made, upload({1}, producer), 2, 1, producer));
      if (waits) ok(cudaStreamWaitEvent(consumer, new_event(producer), 0));
      print(download(made, 1, consumer));
    });
  };
  CHECK(program(true) == "3 ");
  CHECK(program(false) == "nan ");
}

TEST_CASE("An eager schedule exposes an early overwrite") {
  const auto program = [](bool waits, const char* schedule) {
    const auto body = [=] {
      cudaStream_t reader = new_stream();
      cudaStream_t writer = new_stream();
      float* input = upload({1}, reader);
      float* result = device_floats(1);
      ok(add(result, input, 2, 1, reader));
      if (waits) ok(cudaStreamWaitEvent(writer, new_event(reader), 0));
      ok(cudaMemsetAsync(input, 0, sizeof(float), writer));
      print(download(result, 1, reader));
    };
    return run_child(body, {{"SCHEDULE", schedule}});
  };
  CHECK(program(true, "eager:1") == "3 ");
  CHECK(program(false, "eager:1") == "2 ");
  CHECK(program(false, "eager:0") == "3 ");
  CHECK(program(false, "lazy") == "3 ");
}

TEST_CASE("A capture takes no allocation, and no library's first call") {
  const auto program = [](bool warms_up, bool allocates) {
    return run_child([=] {
      cudaStream_t stream = new_stream();
      float* x = upload({3, 0}, stream);
      cublasHandle_t blas = nullptr;
      ok(cublasCreate(&blas));
      ok(cublasSetStream(blas, stream));
      const auto square = [&] {
        const float one = 1;
        const float zero = 0;
        ok(cublasSgemm_64(blas, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, &one, x, 1, x, 1, &zero, x + 1,
                          1));
      };
      if (warms_up) square();
      ok(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
      square();
      if (allocates) device_floats(1);
      cudaGraph_t graph = nullptr;
      print(cudaStreamEndCapture(stream, &graph));
    });
  };
  CHECK(program(true, false) == "cudaSuccess ");
  CHECK(program(false, false) == fault("the first call of cuBLAS for 1x1x1 came during a capture"));
  CHECK(program(true, true) == fault("memory was allocated during a capture"));
}

TEST_CASE("A wait binds to the record that was current, and runs nothing later") {
  CHECK(run_child([] {
          cudaStream_t first = new_stream();
          cudaStream_t second = new_stream();
          float* value = upload({0}, first);
          ok(add(value, value, 1, 1, first));
          cudaEvent_t event = new_event(first);
          ok(cudaStreamWaitEvent(second, event, 0));
          ok(add(value, value, 10, 1, first));
          ok(cudaEventRecord(event, first));
          print(download(value, 1, second));
          ok(cudaEventQuery(event));
          print(download(value, 1, second));
        }) == "1 11 ");
}

TEST_CASE("A pinned buffer must stay as it is until its copy has run") {
  const auto program = [](bool waits) {
    return run_child([=] {
      cudaStream_t stream = new_stream();
      float* host = pinned_floats({1});
      float* device = device_floats(1);
      ok(cudaMemcpyAsync(device, host, sizeof(float), cudaMemcpyHostToDevice, stream));
      if (waits) ok(cudaEventSynchronize(new_event(stream)));
      *host = 2;
      print(download(device, 1, stream));
    });
  };
  CHECK(program(true) == "1 ");
  CHECK(program(false) == fault("the host changed a pinned buffer of 4 bytes before its copy ran"));
}

TEST_CASE("A download lands only when it runs, and may feed a later upload") {
  CHECK(run_child([] {
          cudaStream_t stream = new_stream();
          float* host = pinned_floats({0});
          float* device = device_floats(1);
          ok(cudaMemcpyAsync(host, upload({5}, stream), 4, cudaMemcpyDeviceToHost, stream));
          ok(cudaMemcpyAsync(device, host, 4, cudaMemcpyHostToDevice, stream));
          print({*host});
          print(download(device, 1, stream));
        }) == "0 5 ");
}

TEST_CASE("Copies need pinned memory, room and a stream of their own") {
  const auto program = [](bool pinned, size_t bytes, bool own_stream) {
    return run_child([=] {
      Floats pageable(3);
      ok(cudaMemcpyAsync(device_floats(2), pinned ? pinned_floats(pageable) : pageable.data(),
                         bytes, cudaMemcpyHostToDevice, own_stream ? new_stream() : nullptr));
      print(cudaDeviceSynchronize());
    });
  };
  CHECK(program(true, 8, true) == "cudaSuccess ");
  CHECK_THAT(program(false, 8, true), mentions("is not inside one pinned allocation\nexit 70"));
  CHECK_THAT(program(true, 12, true), mentions("needs 12 bytes, but starts at offset 0 of an"));
  CHECK(program(true, 8, false) == fault("cudaMemcpyAsync uses the default stream"));
}

TEST_CASE("An overrun meets a canary or a guard page") {
  const Environment protection = either_protection();
  const auto program = [&](size_t allocated, int first, unsigned written) {
    const auto body = [=] {
      cudaStream_t stream = new_stream();
      float* to = device_floats(allocated);
      print(add(to + first, upload(Floats(written), stream), 1, written, stream));
      print(finish(stream));
      print(cudaGetLastError());
      print(cudaFree(to));
    };
    return run_child(body, protection);
  };
  CHECK(program(10, 0, 10) == "cudaSuccess cudaSuccess cudaSuccess cudaSuccess ");
  CHECK(program(10, 0, 11) ==
        "cudaSuccess " +
            fault("kernel add wrote out of bounds, at offset 40 of an allocation of 40 bytes"));
  CHECK_THAT(program(10, -1, 10), mentions("wrote out of bounds, at offset -4 of an allocation"));
  CHECK(program(64, 0, 65) ==
        "cudaSuccess simulated GPU: kernel add made an illegal access at offset 256 of an "
        "allocation of 256 bytes\n"
        "cudaErrorIllegalAddress cudaErrorIllegalAddress cudaErrorIllegalAddress ");
}

TEST_CASE("Freed memory is out of reach") {
  const auto program = [](bool frees) {
    return run_child([=] {
      cudaStream_t stream = new_stream();
      float* value = device_floats(1);
      if (frees) ok(cudaFree(value));
      ok(add(value, value, 1, 1, stream));
      print(finish(stream));
    });
  };
  CHECK(program(false) == "cudaSuccess ");
  CHECK_THAT(program(true), mentions("freed or was never allocated\ncudaErrorIllegalAddress"));
}

TEST_CASE("A launch takes no host pointer and no empty grid") {
  const auto program = [](bool on_device, unsigned count) {
    return run_child([=] {
      const Floats host(1);
      print(add(device_floats(1), on_device ? device_floats(1) : host.data(), 1, count,
                new_stream()));
    });
  };
  CHECK(program(true, 1) == "cudaSuccess ");
  CHECK(program(false, 1) == fault("kernel add was given a host pointer, at byte 8 of argument 0"));
  CHECK(program(true, 0) == fault("kernel add cannot be launched with 0 blocks of 1 threads"));
}

TEST_CASE("The host cannot touch device memory, and its other crashes stay crashes") {
  const Environment protection = either_protection();
  const auto program = [&](const std::function<void(float*)>& use) {
    return run_child([&] { use(upload({7}, new_stream())); }, protection);
  };
  CHECK(program([](float* value) { print(download(value, 1, new_stream())); }) == "7 ");
  CHECK(program([](float* value) { print({*value}); }) == fault("the host touched device memory"));
  CHECK(program([](float*) { std::raise(SIGSEGV); }) == "signal 11");
}

TEST_CASE("Memory runs out, and comes back when freed") {
  const auto body = [] {
    void* second = nullptr;
    float* first = device_floats(150);
    size_t free = 0;
    size_t total = 0;
    ok(cudaMemGetInfo(&free, &total));
    std::printf("%zu of %zu ", free, total);
    print(cudaMalloc(&second, 401));
    print(cudaGetLastError());
    print(cudaGetLastError());
    ok(cudaFree(first));
    print(cudaMalloc(&second, 1000));
  };
  CHECK(run_child(body, {{"MEMORY", "1000"}}) ==
        "400 of 1000 cudaErrorMemoryAllocation cudaErrorMemoryAllocation cudaSuccess cudaSuccess ");
}

TEST_CASE("GEMM checks leading dimensions and ranges, and spoils its workspace") {
  const auto program = [](int64_t lda) {
    return run_child([=] {
      cudaStream_t stream = new_stream();
      cublasHandle_t handle = nullptr;
      float* workspace = upload({0}, stream);
      ok(cublasCreate(&handle));
      ok(cublasSetStream(handle, stream));
      ok(cublasSetWorkspace(handle, workspace, sizeof(float)));
      const float one = 1;
      ok(cublasSgemm_64(handle, CUBLAS_OP_T, CUBLAS_OP_N, 2, 1, 3, &one, device_floats(6), lda,
                        device_floats(3), 3, &one, device_floats(2), 2));
      print(download(workspace, 1, stream));
    });
  };
  CHECK(program(3) == "nan ");
  CHECK(program(2) == fault("cublasSgemm's matrix A has 3 rows but the leading dimension 2"));
  CHECK_THAT(program(4), mentions("matrix A needs 28 bytes, but starts at offset 0"));
}

TEST_CASE("The results of a batched GEMM may interleave, but not overlap") {
  const auto program = [](int64_t stride) {
    return run_child([=] {
      cudaStream_t stream = new_stream();
      cublasHandle_t handle = nullptr;
      ok(cublasCreate(&handle));
      ok(cublasSetStream(handle, stream));
      const float one = 1;
      const float zero = 0;
      float* c = device_floats(8);
      ok(cublasSgemmStridedBatched_64(handle, CUBLAS_OP_N, CUBLAS_OP_N, 2, 2, 1, &one,
                                      upload({1, 2, 3, 4}, stream), 2, 2, upload({1, 2}, stream), 1,
                                      0, &zero, c, 4, stride, 2));
      print(download(c, 8, stream));
    });
  };
  CHECK(program(2) == "1 2 3 4 2 4 6 8 ");
  CHECK_THAT(program(1), mentions("matrix C overlaps itself at the batch stride 1"));
  CHECK_THAT(program(4), mentions("matrix C needs 40 bytes"));
}

TEST_CASE("A convolution needs its plan's workspace, and tensors as they were declared") {
  const auto program = [](int64_t workspace_shortfall, int x_offset, bool workspace_on_y = false) {
    return run_child([=] {
      ConvolutionPlan plan(small_convolution, Pass::forward, 1024);
      void* workspace = nullptr;
      ok(cudaMalloc(&workspace, plan.workspace_bytes() - workspace_shortfall));
      float* y = device_floats(1024 + plan.workspace_bytes());
      plan.execute({device_floats(1028) + x_offset, device_floats(576), y},
                   workspace_on_y ? y : workspace, new_stream());
      print(cudaDeviceSynchronize());
    });
  };
  CHECK(program(0, 4) == "cudaSuccess ");
  CHECK_THAT(program(1, 4), mentions("simulated GPU: cuDNN's workspace needs "));
  CHECK_THAT(program(0, 4, true), mentions("cuDNN's tensor y overlaps the workspace"));
  CHECK(program(0, 1) == fault("cuDNN's tensor x is not aligned to 16 bytes"));
  CHECK_THAT(program(0, 8), mentions("cuDNN's tensor x needs 4096 bytes, but starts at offset 32"));
}

TEST_CASE("The report counts convolutions by their engines' notes") {
  const auto body = [] {
    std::array<int, 3> noted{};
    for (const int64_t channels : {1, 32}) {
      const Tensor image{{2, channels, 8, 8}, channels > 1};
      const Tensor filter{{channels, channels, 3, 3}, channels > 1};
      for (const Pass pass : {Pass::forward, Pass::backward_data, Pass::backward_filter}) {
        ConvolutionPlan plan({{image, filter, image}, {1, 1}, {1, 1}, {1, 1}}, pass);
        plan.execute({device_floats(image.elements()), device_floats(filter.elements()),
                      device_floats(image.elements())},
                     device_floats(plan.workspace_bytes()), new_stream());
        noted[0] += plan.has_note(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
        noted[1] += plan.has_note(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
        noted[2] += plan.has_note(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS);
      }
    }
    std::printf(
        "\"convolutions\": 6,\n  \"tensor_core_convolutions\": %d,\n  "
        "\"nondeterministic_convolutions\": %d,\n  \"down_converting_convolutions\": %d,",
        noted[0], noted[1], noted[2]);
  };
  const ScratchFolder folder;
  const std::string expected = run_child(body, {{"REPORT", folder.path()}});
  REQUIRE_THAT(expected, mentions("tensor_core") && !mentions("core_convolutions\": 0"));
  CHECK_THAT(read_file(std::filesystem::directory_iterator(folder.path())->path()),
             mentions(expected));
}

TEST_CASE("Start-up fails as the environment asks") {
  const auto start = [] {
    int driver = -1;
    int count = -1;
    ok(cudaDriverGetVersion(&driver));
    print(cudaGetDeviceCount(&count));
    std::printf("%d %s ", count, driver == 0 ? "none" : driver < CUDART_VERSION ? "old" : "new");
    if (count > 0) print(cudaFree(nullptr));
  };
  CHECK(run_child(start) == "cudaSuccess 8 new cudaSuccess ");
  CHECK(run_child(start, {{"DEVICES", "0"}}) == "cudaErrorNoDevice -1 new ");
  CHECK(run_child(start, {{"FAULT", "no_driver"}}) == "cudaErrorInsufficientDriver -1 none ");
  CHECK(run_child(start, {{"FAULT", "old_driver"}}) == "cudaErrorInsufficientDriver -1 old ");
  CHECK(run_child(start, {{"FAULT", "busy"}}) == "cudaSuccess 8 new cudaErrorDevicesUnavailable ");
  CHECK(run_child(start, {{"FAULT", "bust"}}) ==
        fault("CONVOY_SIM_FAULT names no known fault: 'bust'"));
  CHECK(run_child(start, {{"SCHEDULE", "eager:"}}) ==
        fault("CONVOY_SIM_SCHEDULE needs a whole number, not ''"));
}

TEST_CASE("Libraries are older than their headers when the environment asks") {
  const auto versions = [] {
    int nccl = 0;
    ok(ncclGetVersion(&nccl));
    std::printf("%d %d", cudnnGetVersion() < CUDNN_VERSION, nccl < NCCL_VERSION_CODE);
  };
  CHECK(run_child(versions) == "0 0");
  CHECK(run_child(versions, {{"FAULT", "cudnn_version"}}) == "1 0");
  CHECK(run_child(versions, {{"FAULT", "nccl_version"}}) == "0 1");
}

TEST_CASE("Kernels fail as the environment asks") {
  const auto launch = [] {
    cudaStream_t stream = new_stream();
    cudaFuncAttributes attributes;
    print(cudaFuncGetAttributes(&attributes, &attributes));
    print(add(device_floats(1), device_floats(1), 1, 1, stream));
    print(finish(stream));
  };
  CHECK(run_child(launch, {{"FAULT", "illegal_address:other"}}) ==
        "cudaSuccess cudaSuccess cudaSuccess ");
  CHECK_THAT(run_child(launch, {{"FAULT", "illegal_address:add"}}),
             mentions("asks\ncudaErrorIllegalAddress"));
  CHECK(run_child(launch, {{"FAULT", "no_kernel_image"}}) ==
        "cudaErrorNoKernelImageForDevice cudaErrorNoKernelImageForDevice cudaSuccess ");
}

TEST_CASE("Planning works for each card, and fails as the environment asks") {
  const auto plan = [] {
    const ConvolutionPlan made(small_convolution, Pass::forward);
    cudaDeviceProp properties;
    ok(cudaGetDeviceProperties(&properties, 0));
    std::printf("%d.%d", properties.major, properties.minor);
  };
  CHECK(run_child(plan, {{"ARCH", "75"}}) == "7.5");
  CHECK(run_child(plan, {{"ARCH", "80"}}) == "8.0");
  CHECK_THAT(run_child(plan, {{"FAULT", "cudnn_unsupported"}}), mentions("no plan: status 3000,"));
  CHECK_THAT(run_child(plan, {{"FAULT", "cudnn_alloc"}}), mentions("no plan: status 4004,"));
  CHECK_THAT(run_child(plan, {{"FAULT", "cudnn_big_workspace"}}),
             mentions("workspace 68719476736"));
}

}  // namespace
}  // namespace convoy::simulator_test
