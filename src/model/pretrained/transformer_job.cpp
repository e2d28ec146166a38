// The layers and the recipe of a job that fine-tunes a Transformer.
#include "activations.h"
#include "convoy/model/templates.h"
#include "convoy/model/transformer.h"

namespace convoy {
namespace {

using Family = Transformer::Family;

Tree layer_named(const char* name, const char* type, const Tree& keys = Tree::table()) {
  Tree layer = Tree::table({{"type", type}});
  layer.merge(keys);
  layer.set("name", name);
  return layer;
}

Tree names_of(const char* first, const char* second) {
  return Tree::list_of(std::vector{first, second});
}

Tree norm_layer(const char* name, const Transformer& model) {
  return layer_named(name, model.family == Family::llama ? "rms_norm" : "layer_norm",
                     Tree::table({{"eps", model.eps}}));
}

Tree dense_layer(const char* name, int64_t units, bool has_bias) {
  Tree keys = Tree::table({{"units", units}});
  if (!has_bias) keys.set("bias", false);
  return layer_named(name, "dense", keys);
}

Tree attention_layer(const Transformer& model) {
  Tree keys = Tree::table({{"heads", model.heads}});
  if (model.kv_heads != model.heads) keys.set("kv_heads", model.kv_heads);
  if (model.head_size * model.heads != model.width) keys.set("head_size", model.head_size);
  if (!model.has_qkv_bias) keys.set("bias", false);
  if (model.has_out_bias != model.has_qkv_bias) keys.set("out_bias", model.has_out_bias);
  if (model.attention_dropout > 0) keys.set("dropout", model.attention_dropout);
  if (model.family == Family::llama) keys.set("rotary", model.rotary);
  return layer_named("attention", "attention", keys);
}

/// Appends a dropout unless it would drop nothing, and returns the name of the list's last layer.
const char* push_dropout(Tree& layers, double probability, const char* name, const char* before) {
  if (probability == 0) return before;
  layers.push(layer_named(name, "dropout", Tree::table({{"p", probability}})));
  return name;
}

void push_feed_forward(Tree& layers, const Transformer& model) {
  const bool is_gated = model.family == Family::llama;
  Tree activation = huggingface_activations().at(model.activation);
  activation.set("name", "activation");
  layers.push(dense_layer(is_gated ? "gate" : "up", model.hidden, model.has_hidden_bias));
  layers.push(activation);
  if (is_gated) {
    Tree up = dense_layer("up", model.hidden, model.has_hidden_bias);
    up.set("from", "norm2");
    layers.push(up);
    layers.push(Tree::table({{"type", "multiply"}, {"from", names_of("activation", "up")}}));
  }
  layers.push(dense_layer("down", model.width, model.has_hidden_bias));
}

Tree block_layers(const Transformer& model) {
  Tree layers = Tree::list();
  layers.push(norm_layer("norm1", model));
  layers.push(attention_layer(model));
  const char* branch = push_dropout(layers, model.branch_dropout, "dropout1", "attention");
  layers.push(layer_named("stream", "add", Tree::table({{"from", names_of("input", branch)}})));
  layers.push(norm_layer("norm2", model));
  push_feed_forward(layers, model);
  branch = push_dropout(layers, model.branch_dropout, "dropout2", "down");
  layers.push(Tree::table({{"type", "add"}, {"from", names_of("stream", branch)}}));
  return layers;
}

void push_inputs(Tree& layers, const Transformer& model) {
  if (model.reads_text()) {
    layers.push(
        layer_named("embedding", "embedding",
                    Tree::table({{"units", model.width}, {"num_embeddings", model.vocabulary}})));
  } else {
    layers.push(
        layer_named("patches", "patches",
                    Tree::table({{"size", per_axis_value(model.patch)}, {"units", model.width}})));
    layers.push(layer_named("class_token", "class_token"));
  }
  if (model.family == Family::llama) return;
  Tree keys = Tree::table();
  if (model.reads_text()) keys.set("length", model.context);
  layers.push(layer_named("positions", "positions", keys));
  push_dropout(layers, model.input_dropout, "dropout", "positions");
}

void push_head(Tree& layers, const Transformer& model) {
  if (!model.reads_text()) layers.push(Tree::table({{"type", "select"}, {"position", 0}}));
  layers.push(norm_layer("norm", model));
  const int64_t units =
      model.reads_text() ? model.vocabulary : std::max<int64_t>(std::ssize(model.classes), 2);
  Tree head = dense_layer("head", units, !model.reads_text());
  if (model.is_tied) head.set("tie", "embedding");
  layers.push(head);
}

Tree network_of(const Transformer& model, int64_t lora_rank) {
  Tree layers = Tree::list();
  push_inputs(layers, model);
  Tree stack = Tree::table({{"repeat", model.blocks}});
  if (lora_rank > 0) stack.set("lora", lora_rank);
  layers.push(layer_named("blocks", "transformer", stack));
  push_head(layers, model);

  Tree network = Tree::table();
  if (lora_rank > 0) network.set("frozen", true);
  network.set("layers", layers);
  return network;
}

}  // namespace

Tree fine_tuning_job(const Transformer& model, int64_t lora_rank) {
  const bool is_text = model.reads_text();
  // An adapter starts at zero and has few weights, so it needs larger steps than the whole model.
  const Tree optimizer = Tree::table({{"type", "adamw"},
                                      {"lr", lora_rank > 0 ? 3e-4 : 5e-5},
                                      {"clip_norm", 1},
                                      {"warmup_steps", 20},
                                      {"schedule", "cosine"}});
  const Tree train = Tree::table(
      {{"epochs", is_text ? 2 : 3}, {"batch", is_text ? 8 : 32}, {"micro_batch", 4}, {"seed", 1}});
  return Tree::table(
      {{"data", Tree::table()},
       {"task", Tree::table({{"type", is_text ? "language_model" : "classify"}})},
       {"blocks", Tree::table({{"transformer", Tree::table({{"layers", block_layers(model)}})}})},
       {"networks", Tree::table({{"model", network_of(model, lora_rank)}})},
       {"optimizer", optimizer},
       {"train", train}});
}

void renew_head(Tree& job) {
  constexpr double head_lr = 3e-3;
  Tree& network = *job.find("networks")->find("model");
  Tree& head = network.find("layers")->items().back();
  if (network.has("frozen")) head.set("frozen", false);
  head.set("init", false);
  head.set("lr_scale", to_digits(head_lr / job.at("optimizer").at("lr").real(), 2));
}

}  // namespace convoy
