#include "conv_plan.h"

#include <algorithm>
#include <array>

namespace convoy::cuda {
namespace {

constexpr int64_t x_id = 1;
constexpr int64_t w_id = 2;
constexpr int64_t y_id = 3;
constexpr const char* describing = "describing a convolution";

cudnnDataType_t type_in_cudnn(DType type) {
  if (type == DType::f32) return CUDNN_DATA_FLOAT;
  return type == DType::bf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_HALF;
}

/// `stored` is channels-last. cuDNN takes the axes as N, C, spatial, and the layout as strides.
Descriptor describe_tensor(int64_t id, Shape stored, const ConvCommand& command) {
  Shape strides(stored.size(), 1);
  for (size_t i = stored.size() - 1; i > 0; --i) strides[i - 1] = strides[i] * stored[i];
  std::rotate(stored.begin() + 1, stored.end() - 1, stored.end());
  std::rotate(strides.begin() + 1, strides.end() - 1, strides.end());

  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set_one(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
                 type_in_cudnn(command.shape.type));
  tensor.set(CUDNN_ATTR_TENSOR_DIMENSIONS, stored);
  tensor.set(CUDNN_ATTR_TENSOR_STRIDES, strides);
  tensor.set_one(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id);
  tensor.set_one(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, command.alignment);
  tensor.finalise(describing);
  return tensor;
}

/// Groups are not stated: they follow from the filter's channels.
Descriptor describe_window(const ConvShape& shape) {
  Descriptor window(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  window.set_one(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
  window.set_one(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
                 CUDNN_CROSS_CORRELATION);
  window.set_one(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64,
                 int64_t{std::ssize(shape.axes)});
  window.set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, transformed(shape.axes, &WindowAxis::padding));
  window.set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, transformed(shape.axes, &WindowAxis::padding));
  window.set(CUDNN_ATTR_CONVOLUTION_DILATIONS, transformed(shape.axes, &WindowAxis::dilation));
  window.set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, transformed(shape.axes, &WindowAxis::stride));
  window.finalise(describing);
  return window;
}

/// What cuDNN calls the parts of each pass.
struct PassNames {
  cudnnBackendDescriptorType_t operation;
  Descriptor::Name x, w, y, window, alpha, beta;
};

const PassNames& names_of(ConvPass pass) {
  static constexpr PassNames forward{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
  static constexpr PassNames data{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
  static constexpr PassNames weights{CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
  if (pass == ConvPass::forward) return forward;
  return pass == ConvPass::data_gradient ? data : weights;
}

}  // namespace

ConvPlan::ConvPlan(const ConvCommand& command, const PlanTarget& target)
    : x_(describe_tensor(x_id, command.shape.x(), command)),
      w_(describe_tensor(w_id, command.shape.w(), command)),
      y_(describe_tensor(y_id, command.shape.y(), command)),
      window_(describe_window(command.shape)),
      operation_(names_of(command.pass).operation),
      graph_(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR) {
  const PassNames& names = names_of(command.pass);
  operation_.set(names.x, x_);
  operation_.set(names.w, w_);
  operation_.set(names.y, y_);
  operation_.set(names.window, window_);
  operation_.set_one(names.alpha, CUDNN_TYPE_FLOAT, 1.0F);
  operation_.set_one(names.beta, CUDNN_TYPE_FLOAT, 0.0F);
  operation_.finalise(describing);
  if (target.handle != nullptr) {
    graph_.set_one(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, target.handle);
  }
  graph_.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation_);
  graph_.finalise(describing);
  search_.emplace(graph_, command, target);
}

Descriptor ConvPlan::bind(const ConvCommand& command) {
  const std::array<void*, 3> pointers{command.x, command.w, command.y};
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers.size(),
           pointers.data());
  pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {x_id, w_id, y_id});
  pack.set_one(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, command.workspace);
  pack.finalise("binding a convolution's tensors");
  return pack;
}

std::string describe(const ConvCommand& command) {
  const ConvShape& shape = command.shape;
  return fmt::format("the {} of a {} convolution with input {}, filter {}, output {} and stride {}",
                     name_of(command.pass), name_of(shape.type), format_shape(shape.x()),
                     format_shape(shape.w()), format_shape(shape.y()),
                     format_shape(transformed(shape.axes, &WindowAxis::stride)));
}

}  // namespace convoy::cuda
