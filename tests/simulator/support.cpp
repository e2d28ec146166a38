#include "support.h"

#include <dlfcn.h>

#include <algorithm>
#include <numeric>
#include <stdexcept>
#include <string>

#include "library/launch.h"

namespace convoy::simulator_test {
namespace {

struct Add {
  float* to;
  const float* from;
  uint64_t key;  ///< like a pointer, but to nothing
  float addend;
  uint32_t padding;
};

void add_body(void** arguments, unsigned blocks, unsigned threads_per_block) {
  const Add& add = *static_cast<Add*>(arguments[0]);
  for (unsigned i = 0; i < blocks * threads_per_block; ++i) add.to[i] = add.from[i] + add.addend;
}

template <class Value>
void set(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
         cudnnBackendAttributeType_t type, const Value& value) {
  ok(cudnnBackendSetAttribute(descriptor, name, type, 1, &value));
}

void set_sizes(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name,
               const Sizes& sizes) {
  ok(cudnnBackendSetAttribute(descriptor, name, CUDNN_TYPE_INT64, std::ssize(sizes), sizes.data()));
}

cudnnBackendDescriptor_t finalized(cudnnBackendDescriptor_t descriptor) {
  ok(cudnnBackendFinalize(descriptor));
  return descriptor;
}

struct OperationNames {
  cudnnBackendDescriptorType_t type;
  cudnnBackendAttributeName_t x, w, y, window, alpha, beta;
};

#define CONVOY_NAMES(prefix, x, w, y) \
  prefix##x, prefix##w, prefix##y, prefix##CONV_DESC, prefix##ALPHA, prefix##BETA

OperationNames names_of(Pass pass) {
  if (pass == Pass::forward) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
            CONVOY_NAMES(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_, X, W, Y)};
  }
  if (pass == Pass::backward_data) {
    return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
            CONVOY_NAMES(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_, DX, W, DY)};
  }
  return {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
          CONVOY_NAMES(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_, X, DW, DY)};
}

}  // namespace

void ok(int status, int line, const char* file) {
  if (status == 0) return;
  throw std::runtime_error("status " + std::to_string(status) + " at " + file + ':' +
                           std::to_string(line));
}

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  ok(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  return stream;
}

cudaEvent_t new_event(cudaStream_t recorded_on) {
  cudaEvent_t event = nullptr;
  ok(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  ok(cudaEventRecord(event, recorded_on));
  return event;
}

float* device_floats(size_t count) {
  void* memory = nullptr;
  ok(cudaMalloc(&memory, count * sizeof(float)));
  return static_cast<float*>(memory);
}

float* pinned_floats(const Floats& values) {
  void* memory = nullptr;
  ok(cudaMallocHost(&memory, values.size() * sizeof(float)));
  std::copy(values.begin(), values.end(), static_cast<float*>(memory));
  return static_cast<float*>(memory);
}

float* upload(const Floats& values, cudaStream_t stream) {
  float* device = device_floats(values.size());
  ok(cudaMemcpyAsync(device, pinned_floats(values), values.size() * sizeof(float),
                     cudaMemcpyHostToDevice, stream));
  ok(finish(stream));
  return device;
}

Floats download(const float* source, size_t count, cudaStream_t stream) {
  float* host = pinned_floats(Floats(count));
  ok(cudaMemcpyAsync(host, source, count * sizeof(float), cudaMemcpyDeviceToHost, stream));
  ok(finish(stream));
  return {host, host + count};
}

cudaError_t finish(cudaStream_t stream) {
  cudaError_t status = cudaErrorNotReady;
  while (status == cudaErrorNotReady) status = cudaStreamQuery(stream);
  return status;
}

cudaError_t add(float* to, const float* from, float addend, unsigned count, cudaStream_t stream) {
  static const char kernel = 0;
  const auto register_body = reinterpret_cast<decltype(&convoy_register_host_body)>(
      dlsym(RTLD_DEFAULT, "convoy_register_host_body"));
  if (register_body == nullptr) throw std::runtime_error("the simulator is not preloaded");
  const size_t bytes = sizeof(Add);
  register_body(&kernel, "add", add_body, &bytes, 1);
  Add arguments{to, from, 0x3456789abcd0, addend, 0};
  void* pointer = &arguments;
  return cudaLaunchKernel(&kernel, dim3(count), dim3(1), &pointer, 0, stream);
}

Sizes Tensor::strides() const {
  Sizes result(sizes.size());
  int64_t stride = channels_last ? sizes[1] : 1;
  for (size_t axis = sizes.size() - 1; axis >= 2; --axis) {
    result[axis] = stride;
    stride *= sizes[axis];
  }
  result[1] = channels_last ? 1 : stride;
  result[0] = elements() / sizes[0];
  return result;
}

int64_t Tensor::elements() const {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

ConvolutionPlan::ConvolutionPlan(const Problem& problem, Pass pass, int64_t least_workspace) {
  ok(cudnnCreate(&handle_));
  cudnnBackendDescriptor_t graph = make_graph(problem, pass);
  int status = CUDNN_STATUS_NOT_SUPPORTED;
  for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (cudnnBackendDescriptor_t configuration : configurations(graph, mode)) {
      configuration_ = configuration;
      plan_ = make(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      set(plan_, CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_);
      set(plan_, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_TYPE_BACKEND_DESCRIPTOR,
          configuration);
      status = cudnnBackendFinalize(plan_);
      if (status != CUDNN_STATUS_SUCCESS) continue;
      int64_t count = 0;
      ok(cudnnBackendGetAttribute(plan_, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64,
                                  1, &count, &workspace_bytes_));
      if (workspace_bytes_ >= least_workspace && workspace_bytes_ <= 8 << 20) return;
    }
  }
  throw std::runtime_error("no plan: status " + std::to_string(status) + ", workspace " +
                           std::to_string(workspace_bytes_));
}

ConvolutionPlan::~ConvolutionPlan() {
  std::for_each(made_.rbegin(), made_.rend(), cudnnBackendDestroyDescriptor);
  cudnnDestroy(handle_);
}

bool ConvolutionPlan::has_note(cudnnBackendNumericalNote_t note) {
  cudnnBackendDescriptor_t engine = make(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  int64_t count = 0;
  ok(cudnnBackendGetAttribute(configuration_, CUDNN_ATTR_ENGINECFG_ENGINE,
                              CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine));
  ok(cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                              notes.size(), &count, notes.data()));
  return std::count(notes.begin(), notes.begin() + count, note) > 0;
}

void ConvolutionPlan::execute(std::array<float*, 3> operands, void* workspace,
                              cudaStream_t stream) {
  cudnnBackendDescriptor_t pack = make(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  std::reverse(operands.begin(), operands.end());  // The ids decide, not the order.
  set_sizes(pack, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {'y', 'w', 'x'});
  ok(cudnnBackendSetAttribute(pack, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, 3,
                              operands.data()));
  set(pack, CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace);
  ok(cudnnSetStream(handle_, stream));
  ok(cudnnBackendExecute(handle_, plan_, finalized(pack)));
}

cudnnBackendDescriptor_t ConvolutionPlan::make(cudnnBackendDescriptorType_t type) {
  ok(cudnnBackendCreateDescriptor(type, &made_.emplace_back()));
  return made_.back();
}

cudnnBackendDescriptor_t ConvolutionPlan::make_tensor(const Tensor& tensor, int64_t id) {
  cudnnBackendDescriptor_t made = make(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  set(made, CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  set_sizes(made, CUDNN_ATTR_TENSOR_DIMENSIONS, tensor.sizes);
  set_sizes(made, CUDNN_ATTR_TENSOR_STRIDES, tensor.strides());
  set_sizes(made, CUDNN_ATTR_TENSOR_UNIQUE_ID, {id});
  set_sizes(made, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16});
  return finalized(made);
}

cudnnBackendDescriptor_t ConvolutionPlan::make_window(const Problem& problem) {
  cudnnBackendDescriptor_t made = make(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  set(made, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  set(made, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, problem.mode);
  set_sizes(made, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {std::ssize(problem.strides)});
  set_sizes(made, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, problem.strides);
  set_sizes(made, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, problem.padding);
  set_sizes(made, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, problem.padding);
  set_sizes(made, CUDNN_ATTR_CONVOLUTION_DILATIONS, problem.dilation);
  return finalized(made);
}

cudnnBackendDescriptor_t ConvolutionPlan::make_graph(const Problem& problem, Pass pass) {
  const OperationNames names = names_of(pass);
  cudnnBackendDescriptor_t operation = make(names.type);
  set(operation, names.x, CUDNN_TYPE_BACKEND_DESCRIPTOR, make_tensor(problem.tensors[0], 'x'));
  set(operation, names.w, CUDNN_TYPE_BACKEND_DESCRIPTOR, make_tensor(problem.tensors[1], 'w'));
  set(operation, names.y, CUDNN_TYPE_BACKEND_DESCRIPTOR, make_tensor(problem.tensors[2], 'y'));
  set(operation, names.window, CUDNN_TYPE_BACKEND_DESCRIPTOR, make_window(problem));
  set(operation, names.alpha, CUDNN_TYPE_FLOAT, problem.alpha);
  set(operation, names.beta, CUDNN_TYPE_FLOAT, problem.beta);
  cudnnBackendDescriptor_t graph = make(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  set(graph, CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, finalized(operation));
  set(graph, CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle_);
  return finalized(graph);
}

std::vector<cudnnBackendDescriptor_t> ConvolutionPlan::configurations(
    cudnnBackendDescriptor_t graph, cudnnBackendHeurMode_t mode) {
  cudnnBackendDescriptor_t heuristic = make(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  set(heuristic, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_TYPE_BACKEND_DESCRIPTOR, graph);
  set(heuristic, CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  std::vector<cudnnBackendDescriptor_t> results(32);
  for (auto& result : results) result = make(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  int64_t count = 0;
  ok(cudnnBackendGetAttribute(finalized(heuristic), CUDNN_ATTR_ENGINEHEUR_RESULTS,
                              CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(results), &count,
                              results.data()));
  results.resize(std::min(count, std::ssize(results)));
  return results;
}

}  // namespace convoy::simulator_test
