#include "conv_runs.h"

#include <algorithm>
#include <numeric>

#include "convoy/kernels/elementwise.h"

namespace convoy::ops {

ConvRuns::ConvRuns(Lowering& at, ConvPass pass, ConvShape shape, void* x, void* y)
    : at_(at),
      pass_(pass),
      shape_(std::move(shape)),
      x_{x, element_count(shape_.x()) / shape_.batch, pass == ConvPass::data_gradient},
      y_{y, element_count(shape_.y()) / shape_.batch, pass == ConvPass::forward} {
  shape_.type = at.input_type(0).dtype;
  step_ = samples_per_run();
  const DeviceModel& device = at.device();
  workspace_ = at.take_bytes(std::max(device.conv_workspace_bytes(pass, shape_of(0)),
                                      device.conv_workspace_bytes(pass, shape_of(count() - 1))));
  // Off the usual alignment cuDNN has no tensor cores, and often only its last resort.
  if (!device.uses_cudnn || count() == 1) return;
  for (Operand* operand : {&x_, &y_}) {
    if (alignment_of(*operand, step_) == usual_conv_alignment) continue;
    operand->is_staged = true;
    operand->stage = at.take_bytes(byte_count({step_, operand->sample_elements}, shape_.type));
  }
}

/// If they can, all runs start at the usual alignment.
int64_t ConvRuns::samples_per_run() const {
  const DeviceModel& device = at_.device();
  int64_t most = device.most_conv_elements / std::max(x_.sample_elements, y_.sample_elements);
  if (device.most_conv_samples != nullptr) {
    most = std::min(most, device.most_conv_samples(pass_, shape_));
  }
  if (most >= shape_.batch) return shape_.batch;
  const int64_t multiple =
      usual_conv_alignment / std::min(alignment_of(x_, 1), alignment_of(y_, 1));
  return most >= multiple ? most / multiple * multiple : std::max<int64_t>(most, 1);
}

ConvShape ConvRuns::shape_of(int64_t index) const {
  ConvShape run = shape_;
  run.batch = std::min(step_, shape_.batch - index * step_);
  return run;
}

int64_t ConvRuns::alignment_of(const Operand& operand, int64_t first_sample) const {
  if (operand.is_staged) return usual_conv_alignment;
  return std::gcd(usual_conv_alignment,
                  first_sample * operand.sample_elements * size_of(shape_.type));
}

void* ConvRuns::part_of(const Operand& operand, int64_t first_sample) const {
  return advanced(operand.start, first_sample * operand.sample_elements, shape_.type);
}

/// Into the stage for a factor, and out of it for a result.
void ConvRuns::emit_copy(const Operand& operand, int64_t first_sample, int64_t samples) const {
  const int64_t bytes = byte_count({samples, operand.sample_elements}, shape_.type);
  auto* from = static_cast<uint8_t*>(part_of(operand, first_sample));
  auto* to = reinterpret_cast<uint8_t*>(operand.stage);
  if (operand.is_result) std::swap(from, to);
  at_.map(kernels::CopyBytes{from, to}, 1, bytes);
}

void ConvRuns::emit(int64_t index, void* w) const {
  const int64_t first = index * step_;
  const ConvShape run = shape_of(index);
  const auto place_of = [&](const Operand& operand) {
    return operand.is_staged ? operand.stage : part_of(operand, first);
  };
  for (const Operand* operand : {&x_, &y_}) {
    if (operand->is_staged && !operand->is_result) emit_copy(*operand, first, run.batch);
  }
  at_.emit(ConvCommand{.pass = pass_,
                       .shape = run,
                       .x = place_of(x_),
                       .w = w,
                       .y = place_of(y_),
                       .workspace = workspace_,
                       .workspace_bytes = at_.device().conv_workspace_bytes(pass_, run),
                       .alignment = std::min(alignment_of(x_, first), alignment_of(y_, first))});
  for (const Operand* operand : {&x_, &y_}) {
    if (operand->is_staged && operand->is_result) emit_copy(*operand, first, run.batch);
  }
}

}  // namespace convoy::ops
