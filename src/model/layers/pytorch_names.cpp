#include <algorithm>
#include <map>

#include "convoy/job/job.h"
#include "layer.h"

namespace convoy {
namespace {

/// The arguments of one of PyTorch's layers that are no keys of ours.
struct TorchArguments {
  std::map<std::string, std::string> renamed;
  std::string input_size;
  std::map<std::string, Tree> fixed;  ///< Each with the only value that convoy computes.
};

const TorchArguments& torch_arguments(const std::string& type) {
  static const TorchArguments conv{{{"out_channels", "channels"}, {"kernel_size", "kernel"}},
                                   "in_channels"};
  static const TorchArguments transposed{
      conv.renamed, conv.input_size, {{"padding_mode", "zeros"}}};
  static const TorchArguments recurrent{
      {{"hidden_size", "units"}},
      "input_size",
      {{"batch_first", true}, {"bidirectional", false}, {"proj_size", 0}}};
  static const std::map<std::string, TorchArguments> by_type{
      {"conv", conv},
      {"conv_transpose", transposed},
      {"spectral_conv", conv},
      {"dense", {{{"out_features", "units"}}, "in_features"}},
      {"batch_norm", {{}, "num_features", {{"affine", true}, {"track_running_stats", true}}}},
      {"group_norm", {{{"num_groups", "groups"}}, "num_channels", {{"affine", true}}}},
      {"instance_norm",
       {{}, "num_features", {{"track_running_stats", false}, {"momentum", 0.1}, {"bias", true}}}},
      {"layer_norm", {{}, "normalized_shape", {{"elementwise_affine", true}}}},
      {"rms_norm", {{}, "normalized_shape", {{"elementwise_affine", true}}}},
      {"max_pool",
       {{{"kernel_size", "kernel"}},
        "",
        {{"dilation", 1}, {"ceil_mode", false}, {"return_indices", false}}}},
      {"avg_pool",
       {{{"kernel_size", "kernel"}}, "", {{"ceil_mode", false}, {"count_include_pad", true}}}},
      {"global_avg_pool", {.fixed = {{"output_size", 1}}}},
      {"upsample", {.fixed = {{"align_corners", false}}}},
      {"embedding",
       {{{"embedding_dim", "units"}}, "", {{"sparse", false}, {"scale_grad_by_freq", false}}}},
      {"attention", {{{"num_heads", "heads"}}, "embed_dim", {{"batch_first", true}}}},
      {"lstm", recurrent},
      {"gru", recurrent},
      {"flatten", {.fixed = {{"start_dim", 1}, {"end_dim", -1}}}}};
  static const TorchArguments none;
  const auto found = by_type.find(type);
  return found != by_type.end() ? found->second : none;
}

/// A list stands for one value on each axis.
bool equals_everywhere(const Tree& given, const Tree& value) {
  if (!given.is(Tree::Kind::list)) return lowercase(to_json(given)) == to_json(value);
  return !given.items().empty() && std::ranges::all_of(given.items(), [&](const Tree& item) {
    return equals_everywhere(item, value);
  });
}

}  // namespace

std::string own_key(const std::string& type, const std::string& key) {
  const auto& renamed = torch_arguments(type).renamed;
  const auto found = renamed.find(key);
  return found != renamed.end() ? found->second : key;
}

void adopt_pytorch_arguments(Section& layer, const std::string& type) {
  const TorchArguments& arguments = torch_arguments(type);
  Tree& table = layer.table();
  for (const auto& [theirs, ours] : arguments.renamed) {
    if (!layer.has(theirs)) continue;
    if (layer.has(ours)) {
      layer.fail_at(theirs, "'{}' and '{}' are the same key; keep one", theirs, ours);
    }
    table.set(ours, layer.raw(theirs));
    table.erase(theirs);
  }
  for (const auto& [key, value] : arguments.fixed) {
    if (layer.has(key) && !equals_everywhere(layer.raw(key), value)) {
      layer.fail_at(key, "convoy's {} has only {} = {}, but found {}", type, key,
                    inline_toml(value), inline_toml(layer.raw(key)));
    }
    table.erase(key);
  }
  // A job resolves alike whether it states the default or not.
  if (type.ends_with("conv") && layer.has("padding_mode") &&
      equals_everywhere(layer.raw("padding_mode"), "zeros")) {
    table.erase("padding_mode");
  }
  if (type == "layer_norm" && layer.has("bias") && equals_everywhere(layer.raw("bias"), true)) {
    table.erase("bias");
  }
  // The planner decides what works in place, which changes no result.
  if (is_among(type, {"relu", "leaky_relu", "silu", "dropout"})) table.erase("inplace");
}

std::string input_size_key(const std::string& type) {
  return torch_arguments(type).input_size;
}

std::string own_layer_type(const std::string& name) {
  static const std::map<std::string, std::string> types{{"linear", "dense"},
                                                        {"conv", "conv"},
                                                        {"convtranspose", "conv_transpose"},
                                                        {"batchnorm", "batch_norm"},
                                                        {"batchnorm1d", "batch_norm"},
                                                        {"groupnorm", "group_norm"},
                                                        {"instancenorm", "instance_norm"},
                                                        {"instancenorm1d", "instance_norm"},
                                                        {"layernorm", "layer_norm"},
                                                        {"rmsnorm", "rms_norm"},
                                                        {"maxpool", "max_pool"},
                                                        {"avgpool", "avg_pool"},
                                                        {"adaptiveavgpool", "global_avg_pool"},
                                                        {"multiheadattention", "attention"},
                                                        {"stochasticdepth", "stochastic_depth"},
                                                        {"droppath", "stochastic_depth"},
                                                        {"swish", "silu"},
                                                        {"mul", "multiply"},
                                                        {"unflatten", "reshape"}};
  const auto found = types.find(bare_name(name));
  return found != types.end() ? found->second : name;
}

}  // namespace convoy
