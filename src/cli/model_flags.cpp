#include "model_flags.h"

#include "convoy/session/job_source.h"

namespace convoy::cli {

Option checkpoint_flag() {
  return {"checkpoint", "WHICH", "best, last or a step (default: best, if the run selects one)"};
}

std::vector<Option> model_flags(std::vector<Option> own) {
  own.push_back(checkpoint_flag());
  own.push_back({"job", "JOB", "the network's job file, for weights from another tool"});
  own.push_back({"set", "KEY=VALUE", "override a key of the job; repeatable", true});
  return own;
}

ModelOptions read_model_options(const Arguments& arguments, const Path& source) {
  ModelOptions model{source, arguments.text_or("checkpoint", ""), arguments.text_or("job", "")};
  for (const std::string& text : arguments.all("set")) model.settings.push_back(read_setting(text));
  return model;
}

std::vector<Option> device_flags(std::vector<Option> own) {
  own.push_back({"device", "KIND", "auto (the default), cpu or cuda"});
  own.push_back({"threads", "N", "threads on the CPU (default: this rank's share of the cores)"});
  return own;
}

DeviceOptions read_device_options(const Arguments& arguments) {
  return {lowercase(arguments.text_or("device", "auto")),
          static_cast<int>(arguments.integer("threads", 1, 1024, 0))};
}

std::string step_phrase(const UsedWeights& weights) {
  return weights.step > 0 ? fmt::format(" with the weights of step {}", weights.step) : "";
}

}  // namespace convoy::cli
