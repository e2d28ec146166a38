#include "conv_plan.h"

#include <algorithm>
#include <array>

#include "convoy/base/units.h"

namespace convoy::cuda {
namespace {

constexpr int64_t x_id = 1;
constexpr int64_t w_id = 2;
constexpr int64_t y_id = 3;
constexpr const char* describing = "describing a convolution";

Shape each(const ConvShape& shape, int64_t WindowAxis::*field) {
  Shape values;
  for (const WindowAxis& axis : shape.axes) values.push_back(axis.*field);
  return values;
}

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
  window.set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, each(shape, &WindowAxis::padding));
  window.set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, each(shape, &WindowAxis::padding));
  window.set(CUDNN_ATTR_CONVOLUTION_DILATIONS, each(shape, &WindowAxis::dilation));
  window.set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, each(shape, &WindowAxis::stride));
  window.finalise(describing);
  return window;
}

/// What cuDNN calls the parts of each pass.
struct PassNames {
  const char* title;
  cudnnBackendDescriptorType_t operation;
  Descriptor::Name x, w, y, window, alpha, beta;
};

const PassNames& names_of(ConvPass pass) {
  static constexpr PassNames forward{"forward pass",
                                     CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
  static constexpr PassNames data{"data gradient",
                                  CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
                                  CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
  static constexpr PassNames weights{"weight gradient",
                                     CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
                                     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
  if (pass == ConvPass::forward) return forward;
  return pass == ConvPass::data_gradient ? data : weights;
}

template <class Note>
bool has_any(const Descriptor& engine, Descriptor::Name name, Descriptor::Type type,
             const std::vector<Note>& unwanted) {
  std::array<Note, 32> notes{};
  const int64_t count = engine.read(name, type, notes.size(), notes.data());
  const auto end = notes.begin() + std::min<int64_t>(count, notes.size());
  return std::find_first_of(notes.begin(), end, unwanted.begin(), unwanted.end()) != end;
}

bool keeps_promises(const Descriptor& config, bool allows_tensor_cores) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t into = engine.get();
  config.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &into);

  std::vector rounding{CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC,
                       CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
                       CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION};
  if (!allows_tensor_cores) rounding.push_back(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  // Engines that are compiled at run time depend on the driver, and slow the start.
  const std::vector behaviour{CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION};
  return !has_any(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, rounding) &&
         !has_any(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, behaviour);
}

std::vector<Descriptor> configs_of(const Descriptor& ranking) {
  constexpr auto results = CUDNN_ATTR_ENGINEHEUR_RESULTS;
  std::vector<Descriptor> configs;
  std::vector<cudnnBackendDescriptor_t> handles;
  for (int64_t left = ranking.read(results, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr); left > 0;
       --left) {
    handles.push_back(configs.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get());
  }
  if (configs.empty()) return configs;
  // The first count is only an upper bound.
  const int64_t filled =
      ranking.read(results, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(handles), handles.data());
  configs.erase(configs.begin() + std::min(filled, std::ssize(configs)), configs.end());
  return configs;
}

}  // namespace

struct ConvPlan::Rejections {
  int64_t inexact = 0;
  int64_t unsupported = 0;
  int64_t too_large = 0;
  int64_t least_workspace = INT64_MAX;
};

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

  // For float32 data, tensor cores mean TF32.
  allows_tensor_cores_ = target.tf32 || is_narrow(command.shape.type);
  Rejections rejections;
  for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    if (try_ranking(mode, command.workspace_bytes, target, rejections)) return;
  }
  throw Error(cat(
      "cuDNN has no usable algorithm within the planned workspace of ",
      format_bytes(command.workspace_bytes), ": ", rejections.inexact,
      " would not repeat or would lose precision, ", rejections.unsupported,
      " do not support it, and ", rejections.too_large, " need more",
      rejections.too_large > 0 ? cat(" (at least ", format_bytes(rejections.least_workspace), ')')
                               : "",
      "; lower micro_batch, use channel counts that are multiples of 8, or try another cuDNN"));
}

bool ConvPlan::try_ranking(cudnnBackendHeurMode_t mode, int64_t grant, const PlanTarget& target,
                           Rejections& rejections) {
  Descriptor& ranking = ranking_.emplace(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  ranking.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_);
  ranking.set_one(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
#if CUDNN_VERSION >= 90800
  if (target.profile != nullptr) ranking.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *target.profile);
#endif
  const cudnnStatus_t status = ranking.try_to_finalise();
  if (is_unsupported(status)) return false;
  check(status, "ranking algorithms");
  for (Descriptor& config : configs_of(ranking)) {
    if (!try_config(config, grant, target, rejections)) continue;
    config_ = std::move(config);
    return true;
  }
  return false;
}

bool ConvPlan::try_config(const Descriptor& config, int64_t grant, const PlanTarget& target,
                          Rejections& rejections) {
  if (!keeps_promises(config, allows_tensor_cores_)) {
    ++rejections.inexact;
    return false;
  }
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
  if (target.handle != nullptr) {
    plan.set_one(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, target.handle);
  }
#if CUDNN_VERSION >= 90800
  if (target.profile != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *target.profile);
#endif
  const cudnnStatus_t status = plan.try_to_finalise();
  if (is_unsupported(status)) {
    ++rejections.unsupported;
    return false;
  }
  check(status, "preparing an algorithm");
  workspace_bytes_ = plan.read_integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
  if (workspace_bytes_ > grant) {
    ++rejections.too_large;
    rejections.least_workspace = std::min(rejections.least_workspace, workspace_bytes_);
    return false;
  }
  plan_ = std::move(plan);
  return true;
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
  return cat("the ", names_of(command.pass).title, " of a ", name_of(shape.type),
             " convolution with input ", format_shape(shape.x()), ", filter ",
             format_shape(shape.w()), ", output ", format_shape(shape.y()), " and stride ",
             format_shape(each(shape, &WindowAxis::stride)));
}

}  // namespace convoy::cuda
