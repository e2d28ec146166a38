// From a config.json to a Transformer. The defaults are those of transformers' config classes.
#include "activations.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/lists.h"
#include "convoy/job/section.h"
#include "convoy/model/transformer.h"

namespace convoy {
namespace {

using Family = Transformer::Family;

constexpr Bounds norm_eps{1e-30, 1};

/// A null stands for the default. Errors at any key name `source`.
Tree without_nulls(const Tree& table, const std::string& source) {
  Tree kept = Tree::table();
  kept.origin = source;
  for (size_t i = 0; i < table.keys().size(); ++i) {
    const Tree& value = table.items()[i];
    if (value.is(Tree::Kind::null)) continue;
    Tree copy = value.is(Tree::Kind::table) ? without_nulls(value, source) : value;
    copy.origin = source;
    kept.add(table.keys()[i], std::move(copy));
  }
  return kept;
}

[[noreturn]] void refuse_option(const Section& config, const std::string& key) {
  constexpr size_t most_shown = 60;
  const std::string value = to_json(config.raw(key));
  config.fail_at(key, "convoy does not implement {}{}; choose a model without that option", key,
                 value.size() <= most_shown ? " = " + value : "");
}

/// Each key of `usual` must be absent, or have that value.
void require_usual(const Section& config, const Tree& usual) {
  for (const std::string& key : usual.keys()) {
    if (config.has(key) && to_json(config.raw(key)) != to_json(usual.at(key))) {
      refuse_option(config, key);
    }
  }
}

void require_classes(const Section& config, const std::vector<std::string>& known) {
  for (const std::string& name : config.texts("architectures")) {
    if (is_among(name, known)) continue;
    config.fail_at("architectures", "convoy does not implement {}; of this family it takes {}",
                   name, join(known));
  }
}

std::string read_activation(Section& config, const char* key, const char* fallback) {
  std::string name = config.text(key, fallback);
  if (!huggingface_activations().has(name)) refuse_option(config, key);
  return name;
}

/// For a family in which the heads divide the width among them.
void divide_among_heads(const Section& config, Transformer& model) {
  if (model.width % model.heads != 0) {
    config.fail("{} heads do not divide the width {}; download it again", model.heads, model.width);
  }
  model.kv_heads = model.heads;
  model.head_size = model.width / model.heads;
}

Transformer read_gpt2(Section& config) {
  require_classes(config, {"GPT2LMHeadModel", "GPT2Model"});
  require_usual(config, Tree::table({{"scale_attn_weights", true},
                                     {"scale_attn_by_inverse_layer_idx", false},
                                     {"add_cross_attention", false}}));
  Transformer model{.family = Family::gpt2,
                    .blocks = config.integer("n_layer", {1, input_limit::layers}, 12),
                    .width = config.integer("n_embd", positive_count, 768),
                    .heads = config.integer("n_head", positive_count, 12),
                    .activation = read_activation(config, "activation_function", "gelu_new"),
                    .eps = config.real("layer_norm_epsilon", norm_eps, 1e-5),
                    .input_dropout = config.real("embd_pdrop", unit_range, 0.1),
                    .branch_dropout = config.real("resid_pdrop", unit_range, 0.1),
                    .attention_dropout = config.real("attn_pdrop", unit_range, 0.1),
                    .vocabulary = config.integer("vocab_size", positive_count, 50257),
                    .context = config.integer("n_positions", positive_count, 1024),
                    .is_tied = config.flag("tie_word_embeddings", true)};
  model.hidden = config.integer("n_inner", positive_count, 4 * model.width);
  divide_among_heads(config, model);
  return model;
}

/// transformers 4 has `rope_theta` and `rope_scaling`, and 5 has both in `rope_parameters`.
Tree read_rotary(Section& config, int64_t context) {
  const Bounds base{1, 1e12};
  const double theta = config.real("rope_theta", base, 10000);
  const char* key = config.has("rope_scaling") ? "rope_scaling" : "rope_parameters";
  Section rope = config.section(key);
  for (const Section* owner : {&config, &rope}) {
    const char* share = "partial_rotary_factor";
    if (owner->has(share) && owner->raw(share).real() != 1) refuse_option(*owner, share);
  }
  Tree rotary = Tree::table({{"base", rope.real("rope_theta", base, theta)}});
  const char* type_key = rope.has("type") && !rope.has("rope_type") ? "type" : "rope_type";
  const std::string type = rope.text(type_key, "default");
  if (type == "default") return rotary;
  if (type != "llama3") refuse_option(rope, type_key);
  for (const char* factor : {"factor", "low_freq_factor", "high_freq_factor"}) {
    rotary.set(factor, rope.real(factor, {1e-6, 1e6}));
  }
  rotary.set("original_length",
             rope.integer("original_max_position_embeddings", positive_count, context));
  return rotary;
}

/// A window that is as long as the context hides nothing.
void refuse_sliding_window(Section& config, const std::string& type, int64_t context) {
  if (type == "qwen2") require_usual(config, Tree::table({{"use_sliding_window", false}}));
  if (type == "mistral" && config.integer("sliding_window", positive_count, context) < context) {
    refuse_option(config, "sliding_window");
  }
  for (const std::string& kind : config.texts("layer_types")) {
    if (kind != "full_attention") refuse_option(config, "layer_types");
  }
}

Transformer read_llama(Section& config, const std::string& type) {
  const bool is_llama = type == "llama";
  const bool is_qwen = type == "qwen2";
  const std::string family = is_llama ? "Llama" : (is_qwen ? "Qwen2" : "Mistral");
  require_classes(config, {family + "ForCausalLM", family + "Model"});
  require_usual(config, Tree::table({{"rope_interleaved", false}}));
  const auto size = [&](const char* key) { return config.integer(key, positive_count); };
  const bool has_attention_bias = is_llama && config.flag("attention_bias", false);
  Transformer model{.family = Family::llama,
                    .blocks = config.integer("num_hidden_layers", {1, input_limit::layers}),
                    .width = size("hidden_size"),
                    .hidden = size("intermediate_size"),
                    .heads = size("num_attention_heads"),
                    .activation = read_activation(config, "hidden_act", "silu"),
                    .eps = config.real("rms_norm_eps", norm_eps, 1e-6),
                    .has_qkv_bias = is_qwen || has_attention_bias,
                    .has_out_bias = has_attention_bias,
                    .has_hidden_bias = is_llama && config.flag("mlp_bias", false),
                    .attention_dropout = config.real("attention_dropout", unit_range, 0),
                    .vocabulary = size("vocab_size"),
                    .context = config.integer("max_position_embeddings", positive_count, 2048),
                    .is_tied = config.flag("tie_word_embeddings", false)};
  model.kv_heads = config.integer("num_key_value_heads", positive_count, model.heads);
  model.head_size = config.integer("head_dim", positive_count, model.width / model.heads);
  model.rotary = read_rotary(config, model.context);
  refuse_sliding_window(config, type, model.context);
  return model;
}

std::vector<std::string> read_class_names(Section& config) {
  const Section names = config.section("id2label");
  std::vector<std::string> classes;
  while (names.has(fmt::to_string(classes.size()), Tree::Kind::text)) {
    classes.push_back(names.raw(fmt::to_string(classes.size())).text());
  }
  return classes;
}

Transformer read_vit(Section& config) {
  require_classes(config, {"ViTForImageClassification", "ViTModel"});
  const Bounds side{1, 1e6};
  Transformer model{.family = Family::vit,
                    .blocks = config.integer("num_hidden_layers", {1, input_limit::layers}, 12),
                    .width = config.integer("hidden_size", positive_count, 768),
                    .hidden = config.integer("intermediate_size", positive_count, 3072),
                    .heads = config.integer("num_attention_heads", positive_count, 12),
                    .activation = read_activation(config, "hidden_act", "gelu"),
                    .eps = config.real("layer_norm_eps", norm_eps, 1e-12),
                    .has_qkv_bias = config.flag("qkv_bias", true),
                    .input_dropout = config.real("hidden_dropout_prob", unit_range, 0),
                    .attention_dropout = config.real("attention_probs_dropout_prob", unit_range, 0),
                    .image = config.per_axis("image_size", 2, side, Shape{224}),
                    .patch = config.per_axis("patch_size", 2, side, Shape{16}),
                    .classes = read_class_names(config)};
  model.branch_dropout = model.input_dropout;
  model.image.push_back(config.integer("num_channels", side, 3));
  divide_among_heads(config, model);
  return model;
}

}  // namespace

Transformer read_config(Tree config, const std::string& source) {
  const std::string type = config.text_or("model_type", "");
  // Mistral's window is the one key whose null is not its default.
  if (type == "mistral" && !config.has("sliding_window")) config.set("sliding_window", 4096);
  config = without_nulls(config, source);
  Section keys(config, type.empty() ? "config" : type);
  const std::vector<std::string> known{"gpt2", "llama", "mistral", "qwen2", "vit"};
  if (!is_among(type, known)) {
    throw InputError("{}: convoy does not implement the architecture '{}'; it takes {}", source,
                     type.empty() ? config.text_or("architecture", "") : type, join(known));
  }
  for (const char* key : {"auto_map", "quantization_config", "pruned_heads"}) {
    if (keys.has(key) && !keys.raw(key).items().empty()) refuse_option(keys, key);
  }
  if (type == "vit") return read_vit(keys);
  require_usual(keys, Tree::table({{"is_causal", true}}));
  return type == "gpt2" ? read_gpt2(keys) : read_llama(keys, type);
}

}  // namespace convoy
