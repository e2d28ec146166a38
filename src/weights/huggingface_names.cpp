#include "huggingface_names.h"

#include <map>
#include <optional>

#include "convoy/base/error.h"
#include "convoy/base/lists.h"
#include "convoy/weights/huggingface.h"

namespace convoy {
namespace {

using Form = TensorLink::Form;

/// In these patterns # stands for a block's number, and a last * for "weight" or "bias".
struct Architecture {
  std::string body;  ///< The prefix of all tensors but the head's.
  std::string head;
  std::vector<TensorLink> links;
};

Architecture gpt2_tensors() {
  return {"transformer.",
          "lm_head.",
          {{"embedding.*", "wte.*"},
           {"positions.*", "wpe.*"},
           {"blocks.#.norm1.*", "h.#.ln_1.*"},
           {"blocks.#.attention.q_proj.*", "h.#.attn.c_attn.*", Form::transposed, 3, 0},
           {"blocks.#.attention.k_proj.*", "h.#.attn.c_attn.*", Form::transposed, 3, 1},
           {"blocks.#.attention.v_proj.*", "h.#.attn.c_attn.*", Form::transposed, 3, 2},
           {"blocks.#.attention.o_proj.*", "h.#.attn.c_proj.*", Form::transposed},
           {"blocks.#.norm2.*", "h.#.ln_2.*"},
           {"blocks.#.up.*", "h.#.mlp.c_fc.*", Form::transposed},
           {"blocks.#.down.*", "h.#.mlp.c_proj.*", Form::transposed},
           {"norm.*", "ln_f.*"},
           {"head.*", "lm_head.*"}}};
}

Architecture llama_tensors() {
  return {"model.",
          "lm_head.",
          {{"embedding.*", "embed_tokens.*"},
           {"blocks.#.norm1.*", "layers.#.input_layernorm.*"},
           {"blocks.#.attention.q_proj.*", "layers.#.self_attn.q_proj.*"},
           {"blocks.#.attention.k_proj.*", "layers.#.self_attn.k_proj.*"},
           {"blocks.#.attention.v_proj.*", "layers.#.self_attn.v_proj.*"},
           {"blocks.#.attention.o_proj.*", "layers.#.self_attn.o_proj.*"},
           {"blocks.#.norm2.*", "layers.#.post_attention_layernorm.*"},
           {"blocks.#.gate.*", "layers.#.mlp.gate_proj.*"},
           {"blocks.#.up.*", "layers.#.mlp.up_proj.*"},
           {"blocks.#.down.*", "layers.#.mlp.down_proj.*"},
           {"norm.*", "norm.*"},
           {"head.*", "lm_head.*"}}};
}

Architecture vit_tensors() {
  return {"vit.",
          "classifier.",
          {{"patches.*", "embeddings.patch_embeddings.projection.*"},
           {"class_token.weight", "embeddings.cls_token", Form::batched},
           {"positions.weight", "embeddings.position_embeddings", Form::batched},
           {"blocks.#.norm1.*", "encoder.layer.#.layernorm_before.*"},
           {"blocks.#.attention.q_proj.*", "encoder.layer.#.attention.attention.query.*"},
           {"blocks.#.attention.k_proj.*", "encoder.layer.#.attention.attention.key.*"},
           {"blocks.#.attention.v_proj.*", "encoder.layer.#.attention.attention.value.*"},
           {"blocks.#.attention.o_proj.*", "encoder.layer.#.attention.output.dense.*"},
           {"blocks.#.norm2.*", "encoder.layer.#.layernorm_after.*"},
           {"blocks.#.up.*", "encoder.layer.#.intermediate.dense.*"},
           {"blocks.#.down.*", "encoder.layer.#.output.dense.*"},
           {"norm.*", "layernorm.*"},
           {"head.*", "classifier.*"}}};
}

const std::map<std::string, Architecture>& architectures() {
  static const std::map<std::string, Architecture> all{{"gpt2", gpt2_tensors()},
                                                       {"llama", llama_tensors()},
                                                       {"mistral", llama_tensors()},
                                                       {"qwen2", llama_tensors()},
                                                       {"vit", vit_tensors()}};
  return all;
}

/// The first run of digits that lies between two dots, or else nothing.
std::string block_number_in(const std::string& name) {
  for (size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
    std::string word = name.substr(dot + 1, name.find('.', dot + 1) - dot - 1);
    if (is_digits(word)) return word;
  }
  return "";
}

/// The architecture's links, with their patterns filled in as they would be for `name`.
std::vector<TensorLink> links_like(const Architecture& architecture, const std::string& name) {
  const std::string block = block_number_in(name);
  const char* kind = name.ends_with(".bias") ? "bias" : "weight";
  return transformed(architecture.links, [&](TensorLink link) {
    if (!link.theirs.starts_with(architecture.head)) link.theirs.insert(0, architecture.body);
    for (std::string* pattern : {&link.own, &link.theirs}) {
      *pattern = replace_all(replace_all(*pattern, "#", block), "*", kind);
    }
    return link;
  });
}

}  // namespace

bool has_tensor_links(const std::string& model_type) {
  return architectures().contains(model_type);
}

std::vector<TensorLink> links_from(const std::string& model_type, const std::string& theirs) {
  const Architecture& architecture = architectures().at(model_type);
  std::vector<TensorLink> links = filtered(links_like(architecture, theirs), [&](const auto& link) {
    return link.theirs == theirs || link.theirs == architecture.body + theirs;
  });
  for (TensorLink& link : links) link.theirs = theirs;
  return links;
}

TensorLink link_to(const std::string& model_type, const std::string& own) {
  const std::vector<TensorLink> links = links_like(architectures().at(model_type), own);
  const auto link = std::ranges::find(links, own, &TensorLink::own);
  ensure(link != links.end(), "an exported tensor has a place in its architecture");
  return *link;
}

bool is_unused_tensor(const std::string& theirs) {
  return theirs.ends_with(".attn.bias") || theirs.ends_with(".attn.masked_bias") ||
         theirs.ends_with("rotary_emb.inv_freq") || contains(theirs, "pooler.dense.");
}

}  // namespace convoy
