#include "descriptors.h"

#include <algorithm>

#include "fault.h"
#include "memory.h"

namespace convoy::simulator {
namespace {

constexpr size_t workspace_alignment = 16;

/// The attributes of one kind of operation.
struct Pass {
  cudnnBackendDescriptorType_t type;
  Role result;
  std::array<const char*, 3> names;
  std::array<cudnnBackendAttributeName_t, 3> tensors;
  cudnnBackendAttributeName_t convolution, alpha, beta;
};

constexpr std::array<Pass, 3> passes{{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     y_role,
     {"x", "w", "y"},
     {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     x_role,
     {"dx", "w", "dy"},
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     w_role,
     {"x", "dw", "dy"},
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
}};

template <class Value>
const Value& attribute(const std::map<cudnnBackendAttributeName_t, Value>& attributes,
                       cudnnBackendAttributeName_t name) {
  const auto found = attributes.find(name);
  if (found == attributes.end()) fail("cudnnBackendExecute needs attribute ", name, " to be set");
  return found->second;
}

int64_t integer(const Descriptor& descriptor, cudnnBackendAttributeName_t name) {
  return attribute(descriptor.integers, name).at(0);
}

/// Puts `missing_depth` before the last two values, if there is no value for D.
template <size_t Size>
std::array<int64_t, Size> in_three_dimensions(const Descriptor& descriptor,
                                              cudnnBackendAttributeName_t name,
                                              int64_t missing_depth) {
  std::vector<int64_t> values = attribute(descriptor.integers, name);
  if (values.size() == Size - 1) values.insert(values.end() - 2, missing_depth);
  if (values.size() != Size) fail("only 2-D and 3-D convolutions are simulated");
  std::array<int64_t, Size> result{};
  std::copy(values.begin(), values.end(), result.begin());
  return result;
}

Layout layout_of(const Descriptor& tensor) {
  return {in_three_dimensions<5>(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, 1),
          in_three_dimensions<5>(tensor, CUDNN_ATTR_TENSOR_STRIDES, 0)};
}

Format format_of(const Descriptor& operation, const Pass& pass) {
  const auto type_of = [&](Role role) {
    return integer(attribute(operation.children, pass.tensors[role]).at(0),
                   CUDNN_ATTR_TENSOR_DATA_TYPE);
  };
  const int64_t type = type_of(x_role);
  const Descriptor& window = attribute(operation.children, pass.convolution).at(0);
  if (type_of(w_role) != type || type_of(y_role) != type ||
      integer(window, CUDNN_ATTR_CONVOLUTION_COMP_TYPE) != CUDNN_DATA_FLOAT) {
    fail("only convolutions of one type that sum in float are simulated");
  }
  if (type == CUDNN_DATA_HALF) return Format::fp16;
  if (type == CUDNN_DATA_BFLOAT16) return Format::bf16;
  if (type != CUDNN_DATA_FLOAT) fail("only float, half and bfloat16 convolutions are simulated");
  return Format::fp32;
}

const Pass& pass_of(const std::vector<Descriptor>& operations) {
  for (const Pass& pass : passes) {
    if (operations.size() == 1 && operations[0].type == pass.type) return pass;
  }
  fail("only graphs of one convolution are simulated");
}

Convolution convolution_of(const Descriptor& operation, const Pass& pass) {
  const Descriptor& window = attribute(operation.children, pass.convolution).at(0);
  const auto factor = [&](cudnnBackendAttributeName_t name, float unset) {
    return operation.reals.contains(name) ? static_cast<float>(operation.reals.at(name)) : unset;
  };
  Convolution convolution{
      .result = pass.result,
      .strides = in_three_dimensions<3>(window, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, 1),
      .padding = in_three_dimensions<3>(window, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, 0),
      .dilation = in_three_dimensions<3>(window, CUDNN_ATTR_CONVOLUTION_DILATIONS, 1),
      .flips_filter = integer(window, CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CONVOLUTION,
      .alpha = factor(pass.alpha, 1),
      .beta = factor(pass.beta, 0)};
  for (const Role role : {x_role, w_role, y_role}) {
    convolution.layouts[role] = layout_of(attribute(operation.children, pass.tensors[role]).at(0));
  }
  const auto& [x, w, y] = convolution.layouts;
  if (x.sizes[0] != y.sizes[0] || w.sizes[0] != y.sizes[1] || x.sizes[1] % w.sizes[1] != 0 ||
      w.sizes[0] % (x.sizes[1] / w.sizes[1]) != 0) {
    fail("the tensors of a convolution disagree on the batch or the channels");
  }
  return convolution;
}

void* pointer_for(const Descriptor& tensor, const Descriptor& pack, const std::string& name) {
  const auto& ids = attribute(pack.integers, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const int64_t id = integer(tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID);
  const size_t index = std::find(ids.begin(), ids.end(), id) - ids.begin();
  if (index >= std::min(ids.size(), pack.data_pointers.size())) {
    fail(name, " is not in the variant pack");
  }
  return pack.data_pointers[index];
}

Range range_of(const BoundConvolution& bound, Role role) {
  return {bound.operands[role], bound.convolution.layouts[role].extent() * bytes_of(bound.format)};
}

/// Tensors with gaps may interleave, so only dense ones are compared.
bool overlaps_result(const BoundConvolution& bound, Role role) {
  const Role result = bound.convolution.result;
  const auto is_dense = [&](Role which) {
    const Layout& layout = bound.convolution.layouts[which];
    return layout.extent() == layout.elements();
  };
  return role != result && is_dense(role) && is_dense(result) &&
         overlap(range_of(bound, role), range_of(bound, result));
}

}  // namespace

void store_values(Descriptor& descriptor, cudnnBackendAttributeName_t name,
                  cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  if (type == CUDNN_TYPE_INT64) {
    const auto* first = static_cast<const int64_t*>(values);
    descriptor.integers[name].assign(first, first + count);
  } else if (type == CUDNN_TYPE_DATA_TYPE) {
    descriptor.integers[name] = {*static_cast<const cudnnDataType_t*>(values)};
  } else if (type == CUDNN_TYPE_CONVOLUTION_MODE) {
    descriptor.integers[name] = {*static_cast<const cudnnConvolutionMode_t*>(values)};
  } else if (type == CUDNN_TYPE_FLOAT) {
    descriptor.reals[name] = *static_cast<const float*>(values);
  } else if (type == CUDNN_TYPE_DOUBLE) {
    descriptor.reals[name] = *static_cast<const double*>(values);
  } else if (name == CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS) {
    const auto* first = static_cast<void* const*>(values);
    descriptor.data_pointers.assign(first, first + count);
  } else if (name == CUDNN_ATTR_VARIANT_PACK_WORKSPACE) {
    descriptor.workspace = *static_cast<void* const*>(values);
  }
}

BoundConvolution bind_convolution(const Descriptor& graph, const Descriptor& pack,
                                  size_t workspace_bytes) {
  const auto& operations = attribute(graph.children, CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const Pass& pass = pass_of(operations);
  BoundConvolution bound{convolution_of(operations[0], pass), format_of(operations[0], pass)};
  const Range workspace{pack.workspace, workspace_bytes};
  require_device(workspace, workspace_alignment, "cuDNN's workspace");
  const auto name = [&](Role role) { return std::string("cuDNN's tensor ") + pass.names[role]; };
  for (const Role role : {x_role, w_role, y_role}) {
    const Descriptor& tensor = operations[0].children.at(pass.tensors[role]).at(0);
    bound.operands[role] = pointer_for(tensor, pack, name(role));
    require_device(range_of(bound, role), integer(tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
                   name(role));
  }
  for (const Role role : {x_role, w_role, y_role}) {
    if (overlap(range_of(bound, role), workspace)) {
      fail(name(role), " overlaps the workspace, which needs ", workspace_bytes, " bytes");
    }
    if (overlaps_result(bound, role)) fail(name(role), " overlaps the result");
  }
  return bound;
}

}  // namespace convoy::simulator
