#include "conv_search.h"

#include <algorithm>
#include <array>

#include "card_profiles.h"
#include "convoy/base/units.h"
#include "convoy/device/device_model.h"

namespace convoy::cuda {
namespace {

/// In every pass, this is the direct convolution that cuDNN has for groups.
constexpr int64_t direct_engine = 0;

struct EngineFacts {
  int64_t number;
  bool uses_tensor_cores;
  bool keeps_promises;
};

template <class Note>
bool has_any(const Descriptor& engine, Descriptor::Name name, Descriptor::Type type,
             std::initializer_list<Note> sought) {
  std::array<Note, 32> notes{};
  const int64_t count = engine.read(name, type, notes.size(), notes.data());
  const auto end = notes.begin() + std::min<int64_t>(count, notes.size());
  return std::find_first_of(notes.begin(), end, sought.begin(), sought.end()) != end;
}

EngineFacts engine_of(const Descriptor& config) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t into = engine.get();
  config.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &into);
  const auto has_note = [&](std::initializer_list<cudnnBackendNumericalNote_t> sought) {
    return has_any(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, sought);
  };
  // Winograd's algorithm and the FFT spread an outlier's rounding error over its neighbours.
  const bool is_inexact =
      has_note({CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS,
                CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION, CUDNN_NUMERICAL_NOTE_WINOGRAD,
                CUDNN_NUMERICAL_NOTE_FFT});
  // Engines that are compiled at run time depend on the driver, and slow the start.
  const bool is_compiled =
      has_any(engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE,
              {CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION});
  return {engine.read_integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX),
          has_note({CUDNN_NUMERICAL_NOTE_TENSOR_CORE}), !is_inexact && !is_compiled};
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

/// Whether the status speaks of the machine or the installation, and not of one algorithm.
bool ends_the_search(cudnnStatus_t status) {
  return status < CUDNN_STATUS_BAD_PARAM ||
         status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ||
         status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
}

/// cuDNN has no status for a kernel that found no room to load. So a failure is put down to the
/// algorithm only while the card has room, and this also throws if the card has faulted.
void require_room_for_code(const std::string& failure) {
  const int64_t free_bytes = free_gpu_bytes();
  if (free_bytes >= gpu_library_reserve_bytes / 2) return;
  throw out_of_gpu_memory(fmt::format("with {} free, cuDNN could not prepare an algorithm: {}",
                                      format_bytes(free_bytes), failure));
}

}  // namespace

ConvSearch::ConvSearch(const Descriptor& graph, const ConvCommand& command,
                       const PlanTarget& target)
    : graph_(graph),
      target_(target),
      grant_(command.workspace_bytes),
      // For float32 data, tensor cores mean TF32.
      allows_tensor_cores_(target.tf32 || is_half(command.shape.type)),
      is_grouped_(command.shape.groups > 1) {
  // Mode A is quick, but ranks nothing for some large filters. Mode B ranks those too.
  for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_B, CUDNN_HEUR_MODE_FALLBACK}) {
    if (grade_ != Grade::good) try_ranking(mode);
  }
  if (grade_ <= Grade::last_resort) try_each_engine();
  if (grade_ == Grade::none) throw nothing_usable();
}

void ConvSearch::try_ranking(cudnnBackendHeurMode_t mode) {
  Descriptor& ranking = sources_.emplace_back(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  ranking.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_);
  ranking.set_one(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
#if CUDNN_VERSION >= 90800
  if (target_.profile != nullptr) ranking.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *target_.profile);
#endif
  if (!is_accepted(ranking.try_to_finalise(), true)) return;
  for (Descriptor& config : configs_of(ranking)) {
    try_config(std::move(config), true);
    if (grade_ == Grade::good) return;
  }
}

/// With their default settings. No ranking lists the engines that take a dilated filter in fp32.
void ConvSearch::try_each_engine() {
  const int64_t count = graph_.read_integer(CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT);
  for (int64_t number = 0; number < count && grade_ != Grade::good; ++number) {
    Descriptor& engine = sources_.emplace_back(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
    engine.set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph_);
    engine.set_one(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64, number);
#if CUDNN_VERSION >= 90800
    if (target_.profile != nullptr) engine.set(CUDNN_ATTR_ENGINE_DEVICEPROP, *target_.profile);
#endif
    if (!is_accepted(engine.try_to_finalise(), false)) continue;
    Descriptor config(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
    config.set(CUDNN_ATTR_ENGINECFG_ENGINE, engine);
    if (is_accepted(config.try_to_finalise(), false)) try_config(std::move(config), false);
  }
}

void ConvSearch::try_config(Descriptor config, bool is_ranked) {
  const EngineFacts engine = engine_of(config);
  if (!engine.keeps_promises || (engine.uses_tensor_cores && !allows_tensor_cores_)) {
    ++rejections_.inexact;
    return;
  }
  Grade grade = Grade::good;
  if (choice_.wanted_tensor_cores && !engine.uses_tensor_cores) grade = Grade::without_tensor_cores;
  if (engine.number == direct_engine && !is_grouped_) grade = Grade::last_resort;
  if (grade <= grade_) return;

  std::optional<Descriptor> plan = make_plan(config, is_ranked);
  if (!plan) return;
  const int64_t bytes = plan->read_integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
  if (bytes > grant_) return note_too_large(bytes, engine.uses_tensor_cores);
  best_.emplace(Candidate{std::move(config), std::move(*plan), bytes});
  grade_ = grade;
  choice_.engine = engine.number;
  choice_.uses_tensor_cores = engine.uses_tensor_cores;
  choice_.is_last_resort = grade == Grade::last_resort;
}

std::optional<Descriptor> ConvSearch::make_plan(const Descriptor& config, bool is_ranked) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, config);
  if (target_.handle != nullptr) {
    plan.set_one(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, target_.handle);
  }
#if CUDNN_VERSION >= 90800
  if (target_.profile != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *target_.profile);
#endif
  if (is_accepted(plan.try_to_finalise(), is_ranked)) return plan;
  ++rejections_.unsupported;
  return std::nullopt;
}

/// An engine that no ranking offered is expected to refuse, so only a ranked one's failure is kept.
bool ConvSearch::is_accepted(cudnnStatus_t status, bool is_ranked) {
  if (status == CUDNN_STATUS_SUCCESS) return true;
  if (is_unsupported(status)) return false;
  if (ends_the_search(status)) check(status, "preparing an algorithm");
  const std::string failure = describe_status(status);
  if (target_.handle != nullptr) require_room_for_code(failure);
  if (is_ranked && choice_.failure.empty()) choice_.failure = failure;
  return false;
}

void ConvSearch::note_too_large(int64_t bytes, bool uses_tensor_cores) {
  rejections_.least_workspace = std::min(rejections_.least_workspace, bytes);
  if (++rejections_.too_large > 1) return;
  choice_.wanted_bytes = bytes;
  choice_.wanted_tensor_cores = uses_tensor_cores;
}

Error ConvSearch::nothing_usable() const {
  const Rejections& found = rejections_;
  return Error(
      "cuDNN has no usable algorithm within the planned workspace of {}: {} are not deterministic "
      "or would lose precision, {} do not support it{}, and {} need more{}; lower micro_batch, use "
      "channel counts that are multiples of 8, or try another cuDNN",
      format_bytes(grant_), found.inexact, found.unsupported,
      choice_.failure.empty() ? "" : fmt::format(" ({})", choice_.failure), found.too_large,
      found.too_large > 0 ? fmt::format(" (at least {})", format_bytes(found.least_workspace))
                          : "");
}

Descriptor describe_card([[maybe_unused]] int architecture) {
#if CUDNN_VERSION >= 90800
  const std::optional<CardProfile> card = card_profile(architecture);
  if (!card) throw Error("convoy has no stored cuDNN profile of an sm_{} GPU", architecture);
  const std::string json = card_profile_json(*card);
  Descriptor profile(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR);
  profile.set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, std::ssize(json),
              json.data());
  profile.finalise("reading a card's description");
  return profile;
#else
  throw Error("choosing convolution algorithms without a GPU needs cuDNN 9.8 or later");
#endif
}

}  // namespace convoy::cuda
