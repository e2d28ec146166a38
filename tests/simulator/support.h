// Small CUDA programs' building blocks, for the simulator's own tests.
#pragma once

#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <array>
#include <cstdint>
#include <vector>

namespace convoy::simulator_test {

using Floats = std::vector<float>;
using Sizes = std::vector<int64_t>;

/// Throws unless the status of a CUDA, cuBLAS, cuDNN or NCCL call is zero.
void ok(int status, int line = __builtin_LINE(), const char* file = __builtin_FILE());

// Nothing here is freed: the tests are small.
cudaStream_t new_stream();
cudaEvent_t new_event(cudaStream_t recorded_on);
float* device_floats(size_t count);
float* pinned_floats(const Floats& values);

/// Both wait for the stream.
float* upload(const Floats& values, cudaStream_t stream);
Floats download(const float* source, size_t count, cudaStream_t stream);

/// Polls the stream until its answer is not cudaErrorNotReady.
cudaError_t finish(cudaStream_t stream);

/// Launches the kernel "add", with a thread for each element: to[i] = from[i] + addend.
cudaError_t add(float* to, const float* from, float addend, unsigned count, cudaStream_t stream);

enum class Pass { forward, backward_data, backward_filter };

struct Tensor {
  Sizes sizes;  ///< N, C, then the spatial dimensions
  bool channels_last = false;

  Sizes strides() const;
  int64_t elements() const;
};

struct Problem {
  std::array<Tensor, 3> tensors;  ///< x, w and y
  Sizes strides, padding, dilation;
  cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
  float alpha = 1;
  float beta = 0;
};

/// The first of the real cuDNN's plans that wants at least `least_workspace` bytes and at most a
/// few megabytes. Its tensors are declared as aligned to 16 bytes. Throws if there is none.
class ConvolutionPlan {
 public:
  ConvolutionPlan(const Problem& problem, Pass pass, int64_t least_workspace = 0);
  ~ConvolutionPlan();
  ConvolutionPlan(const ConvolutionPlan&) = delete;
  ConvolutionPlan& operator=(const ConvolutionPlan&) = delete;

  int64_t workspace_bytes() const { return workspace_bytes_; }
  bool has_note(cudnnBackendNumericalNote_t note);
  void execute(std::array<float*, 3> operands, void* workspace, cudaStream_t stream);

 private:
  cudnnBackendDescriptor_t make(cudnnBackendDescriptorType_t type);
  cudnnBackendDescriptor_t make_tensor(const Tensor& tensor, int64_t id);
  cudnnBackendDescriptor_t make_window(const Problem& problem);
  cudnnBackendDescriptor_t make_graph(const Problem& problem, Pass pass);
  std::vector<cudnnBackendDescriptor_t> configurations(cudnnBackendDescriptor_t graph,
                                                       cudnnBackendHeurMode_t mode);

  cudnnHandle_t handle_ = nullptr;
  std::vector<cudnnBackendDescriptor_t> made_;
  cudnnBackendDescriptor_t configuration_ = nullptr;
  cudnnBackendDescriptor_t plan_ = nullptr;
  int64_t workspace_bytes_ = 0;
};

}  // namespace convoy::simulator_test
