// Convolutions as calls of cuDNN.

#include "launcher.h"

namespace convoy::cuda {

ConvLauncher::ConvLauncher(bool tf32) : tf32_(tf32) {
  cudnnHandle_t dnn = nullptr;
  check(cudnnCreate(&dnn), "starting");
  dnn_.reset(dnn);
}

const ConvPlan& ConvLauncher::plan_for(const ConvCommand& command) {
  try {
    const PlanTarget target{.handle = dnn_.get(), .tf32 = tf32_};
    return plans_.try_emplace({command.pass, command.shape, command.alignment}, command, target)
        .first->second;
  } catch (const Error& error) {
    throw Error(error.status(), "{}{}: {}", describe(command), tf32_ ? " (as tf32)" : "",
                error.what());
  }
}

Launch ConvLauncher::prepare(const ConvCommand& command) {
  const ConvPlan* plan = &plan_for(command);
  ensure(plan->workspace_bytes() <= command.workspace_bytes, "a grant depends on the shape alone");
  return [this, plan, doing = fmt::format("running {}", describe(command)),
          pack = std::make_shared<Descriptor>(ConvPlan::bind(command))](cudaStream_t stream) {
    check(cudnnSetStream(dnn_.get(), stream), doing.c_str());
    check(cudnnBackendExecute(dnn_.get(), plan->plan().get(), pack->get()), doing.c_str());
  };
}

std::string ConvLauncher::device_profile() const {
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
