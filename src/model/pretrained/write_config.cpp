// From a Transformer to a config.json that transformers 4 and 5 both read.
#include "activations.h"
#include "convoy/model/templates.h"
#include "convoy/model/transformer.h"

namespace convoy {
namespace {

Tree config_for(const char* model_type, const char* class_name) {
  return Tree::table(
      {{"model_type", model_type}, {"architectures", Tree::list_of(std::vector{class_name})}});
}

Tree gpt2_config(const Transformer& model) {
  Tree config = config_for("gpt2", "GPT2LMHeadModel");
  config.merge(Tree::table({{"n_layer", model.blocks},
                            {"n_embd", model.width},
                            {"n_inner", model.hidden},
                            {"n_head", model.heads},
                            {"n_positions", model.context},
                            {"vocab_size", model.vocabulary},
                            {"activation_function", model.activation},
                            {"layer_norm_epsilon", model.eps},
                            {"embd_pdrop", model.input_dropout},
                            {"resid_pdrop", model.branch_dropout},
                            {"attn_pdrop", model.attention_dropout},
                            {"tie_word_embeddings", model.is_tied}}));
  return config;
}

Tree rope_scaling_of(const Tree& rotary) {
  if (rotary.real_or("factor", 1) == 1) return {};
  Tree scaling = Tree::table({{"rope_type", "llama3"}});
  for (const char* key : {"factor", "low_freq_factor", "high_freq_factor"}) {
    scaling.set(key, rotary.at(key).real());
  }
  scaling.set("original_max_position_embeddings", rotary.at("original_length"));
  return scaling;
}

/// Qwen2 is a Llama whose only biases are those of its queries, keys and values.
Tree llama_config(const Transformer& model) {
  const bool is_qwen = model.has_qkv_bias && !model.has_out_bias;
  Tree config =
      is_qwen ? config_for("qwen2", "Qwen2ForCausalLM") : config_for("llama", "LlamaForCausalLM");
  config.merge(Tree::table({{"num_hidden_layers", model.blocks},
                            {"hidden_size", model.width},
                            {"intermediate_size", model.hidden},
                            {"num_attention_heads", model.heads},
                            {"num_key_value_heads", model.kv_heads},
                            {"head_dim", model.head_size},
                            {"max_position_embeddings", model.context},
                            {"vocab_size", model.vocabulary},
                            {"hidden_act", model.activation},
                            {"rms_norm_eps", model.eps},
                            {"rope_theta", model.rotary.at("base").real()},
                            {"rope_scaling", rope_scaling_of(model.rotary)},
                            {"attention_dropout", model.attention_dropout},
                            {"tie_word_embeddings", model.is_tied}}));
  if (!is_qwen) {
    config.set("attention_bias", model.has_out_bias);
    config.set("mlp_bias", model.has_hidden_bias);
  }
  return config;
}

Tree vit_config(const Transformer& model) {
  Tree config = config_for("vit", "ViTForImageClassification");
  config.merge(Tree::table({{"num_hidden_layers", model.blocks},
                            {"hidden_size", model.width},
                            {"intermediate_size", model.hidden},
                            {"num_attention_heads", model.heads},
                            {"image_size", per_axis_value({model.image.at(0), model.image.at(1)})},
                            {"patch_size", per_axis_value(model.patch)},
                            {"num_channels", model.image.at(2)},
                            {"hidden_act", model.activation},
                            {"layer_norm_eps", model.eps},
                            {"qkv_bias", model.has_qkv_bias},
                            {"hidden_dropout_prob", model.branch_dropout},
                            {"attention_probs_dropout_prob", model.attention_dropout}}));
  Tree names = Tree::table();
  Tree numbers = Tree::table();
  for (size_t i = 0; i < model.classes.size(); ++i) {
    names.add(fmt::to_string(i), model.classes[i]);
    numbers.set(model.classes[i], i);
  }
  config.set("id2label", std::move(names));
  config.set("label2id", std::move(numbers));
  return config;
}

Tree options_of(const Transformer& model) {
  return Tree::table({{"the number of heads", model.heads},
                      {"the activation", huggingface_activations().at(model.activation)},
                      {"the norms' eps", model.eps},
                      {"the rotary base", model.rotary.real_or("base", 0)},
                      {"the rotary scaling", rope_scaling_of(model.rotary)}});
}

}  // namespace

std::vector<std::string> differences_in_options(const Transformer& saved, const Transformer& own) {
  const Tree before = options_of(saved);
  const Tree now = options_of(own);
  std::vector<std::string> found;
  for (const std::string& key : before.keys()) {
    if (to_json(before.at(key)) == to_json(now.at(key))) continue;
    found.push_back(fmt::format("{} was {} and is now {}; set it as it was", key,
                                inline_toml(before.at(key)), inline_toml(now.at(key))));
  }
  return found;
}

Tree config_of(const Transformer& model) {
  if (model.family == Transformer::Family::gpt2) return gpt2_config(model);
  return model.family == Transformer::Family::llama ? llama_config(model) : vit_config(model);
}

}  // namespace convoy
