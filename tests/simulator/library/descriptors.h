// A copy of what the program has told cuDNN's descriptors, and its meaning as a convolution.
#pragma once

#include <cudnn.h>

#include <array>
#include <map>
#include <memory>
#include <vector>

#include "convolution.h"
#include "numbers.h"

namespace convoy::simulator {

struct Descriptor {
  cudnnBackendDescriptorType_t type;
  bool finalized = false;
  bool has_handle = false;
  /// Whole numbers and enumerators.
  std::map<cudnnBackendAttributeName_t, std::vector<int64_t>> integers;
  std::map<cudnnBackendAttributeName_t, double> reals;
  std::map<cudnnBackendAttributeName_t, std::vector<Descriptor>> children;
  std::vector<void*> data_pointers;
  void* workspace = nullptr;
  /// The operation graph that a heuristic, engine, configuration or plan stems from.
  std::shared_ptr<const Descriptor> graph;
  /// Of a plan.
  std::vector<cudnnBackendNumericalNote_t> notes;
};

/// Stores an attribute of any type but CUDNN_TYPE_BACKEND_DESCRIPTOR.
void store_values(Descriptor& descriptor, cudnnBackendAttributeName_t name,
                  cudnnBackendAttributeType_t type, int64_t count, const void* values);

struct BoundConvolution {
  Convolution convolution;
  Format format;
  std::array<void*, 3> operands;
};

/// Fails unless the graph is one convolution of one type that sums in fp32, and the variant pack
/// gives each tensor, and a workspace of `workspace_bytes`, aligned device memory of their own.
BoundConvolution bind_convolution(const Descriptor& graph, const Descriptor& pack,
                                  size_t workspace_bytes);

}  // namespace convoy::simulator
