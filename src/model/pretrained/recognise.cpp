// From a job's layers back to a Transformer.
#include <algorithm>

#include "activations.h"
#include "convoy/base/error.h"
#include "convoy/base/lists.h"
#include "convoy/model/transformer.h"

namespace convoy {
namespace {

using Family = Transformer::Family;

/// Whether a layer passes its input on unchanged outside training.
bool only_regularises(const LayerSpec& layer) {
  return layer.type == "dropout" || layer.type == "stochastic_depth";
}

/// Follows a network from its output back to its input, past the layers that only regularise. Each
/// function takes the index of the last layer of its part, and returns that of the part's input.
class TransformerMatcher {
 public:
  explicit TransformerMatcher(const std::vector<LayerSpec>& layers) : layers_(layers) {
    const auto has = [&](const char* type) {
      return std::ranges::count(layers, type, &LayerSpec::type) > 0;
    };
    found_.model.family =
        has("patches") ? Family::vit : (has("rms_norm") ? Family::llama : Family::gpt2);
    found_.model.blocks = std::ranges::count(layers, "attention", &LayerSpec::type);
  }

  RecognisedTransformer match(int64_t sequence_length) && {
    Transformer& model = found_.model;
    if (model.blocks == 0) throw InputError("it has no attention layer");
    model.context = sequence_length;
    int stream = match_head(skip_regularisers(static_cast<int>(layers_.size()) - 1));
    std::string last_options;
    for (int64_t block = model.blocks - 1; block >= 0; --block) {
      const int end = stream;
      stream = match_block(stream, fmt::format("blocks.{}.", block));
      const std::string options = block_options();
      if (!last_options.empty() && options != last_options) {
        refuse(end, "ends a block whose sizes or options differ from those of the next");
      }
      last_options = options;
    }
    match_inputs(stream);
    return std::move(found_);
  }

 private:
  [[noreturn]] void refuse(int index, const std::string& problem) const {
    if (index < 0) throw InputError("its input {}", problem);
    throw InputError("the layer '{}' ({}) {}", layers_[index].name, layers_[index].type, problem);
  }

  int skip_regularisers(int index) const {
    while (index >= 0 && only_regularises(layers_[index])) index = layers_[index].inputs[0];
    return index;
  }

  int source_of(int index, size_t input = 0) const {
    return skip_regularisers(layers_[index].inputs.at(input));
  }

  bool is_of_type(int index, const std::string& type) const {
    return index >= 0 && layers_[index].type == type;
  }

  const Tree& keys_at(int index, const std::string& type, size_t inputs = 1) const {
    if (is_of_type(index, type) && layers_[index].inputs.size() == inputs) {
      return layers_[index].table;
    }
    refuse(index, fmt::format("stands where such a model has a layer of type {}", type));
  }

  static bool flag_in(const Tree& keys, const char* key, bool fallback) {
    return keys.has(key) ? keys.at(key).boolean() : fallback;
  }

  /// The rate of a dropout among the regularisers that end at `index`.
  double dropout_at(int index) const {
    for (; index != skip_regularisers(index); index = layers_[index].inputs[0]) {
      if (is_of_type(index, "dropout")) return layers_[index].table.at("p").real();
    }
    return 0;
  }

  void name_tensors(const std::string& usual, const std::string& own, bool has_bias) {
    found_.tensors[usual + ".weight"] = own + ".weight";
    if (has_bias) found_.tensors[usual + ".bias"] = own + ".bias";
  }

  bool is_llama() const { return found_.model.family == Family::llama; }

  int match_norm(int index, const std::string& name) {
    const double eps = keys_at(index, is_llama() ? "rms_norm" : "layer_norm").at("eps").real();
    double& shared = found_.model.eps;
    if (shared != 0 && shared != eps) refuse(index, "has another eps than the later norms");
    shared = eps;
    name_tensors(name, layers_[index].name, !is_llama());
    return source_of(index);
  }

  /// Only a Llama can do without biases. In the others, zeros stand for those that are left out.
  int match_dense(int index, const std::string& name) {
    const bool has_bias = flag_in(keys_at(index, "dense"), "bias", true);
    if (is_llama() && has_bias != found_.model.has_hidden_bias) {
      refuse(index, "differs in its bias from the last layer of its feed-forward part");
    }
    name_tensors(name, layers_[index].name, has_bias || !is_llama());
    return source_of(index);
  }

  int match_head(int index) {
    Transformer& model = found_.model;
    const Tree& keys = keys_at(index, "dense");
    model.is_tied = keys.has("tie");
    if (model.reads_text() && flag_in(keys, "bias", true)) refuse(index, "has a bias");
    if (!model.is_tied) name_tensors("head", layers_[index].name, !model.reads_text());
    index = source_of(index);
    if (model.reads_text()) return match_norm(index, "norm");
    // A norm treats each position alone, so it may come before or after the class token is taken.
    if (is_of_type(index, "select")) return match_norm(match_selection(index), "norm");
    return match_selection(match_norm(index, "norm"));
  }

  int match_selection(int index) const {
    if (keys_at(index, "select").integer_or("position", 0) != 0) {
      refuse(index, "takes another position than the class token's");
    }
    return source_of(index);
  }

  /// For a layer that joins two others: the one of `type`, and the other.
  std::pair<size_t, size_t> order_inputs(int index, const std::string& type) const {
    return is_of_type(source_of(index, 0), type) ? std::pair<size_t, size_t>(0, 1)
                                                 : std::pair<size_t, size_t>(1, 0);
  }

  /// Matches x + branch(norm(x)), where the branch ends in a layer of `type`.
  template <class MatchBranch>
  int match_residual(int index, const std::string& type, const std::string& norm,
                     const MatchBranch& match_branch) {
    keys_at(index, "add", 2);
    const auto [branch, shortcut] = order_inputs(index, type);
    found_.model.branch_dropout = dropout_at(layers_[index].inputs[branch]);
    const int stream = match_norm(match_branch(source_of(index, branch)), norm);
    if (stream != source_of(index, shortcut)) refuse(index, "does not add its branch's own input");
    const int before = layers_[index].inputs[shortcut];
    found_.model.input_dropout = dropout_at(before);
    return stream;
  }

  int match_block(int index, const std::string& block) {
    index = match_residual(index, "dense", block + "norm2",
                           [&](int end) { return match_feed_forward(end, block); });
    return match_residual(index, "attention", block + "norm1",
                          [&](int end) { return match_attention(end, block + "attention"); });
  }

  int match_activation(int index) {
    const Tree known = huggingface_activations();
    for (const std::string& name : known.keys()) {
      const Tree& layer = known.at(name);
      if (!is_of_type(index, layer.at("type").text()) ||
          layers_[index].table.text_or("approximate", "") != layer.text_or("approximate", "")) {
        continue;
      }
      found_.model.activation = name;
      return source_of(index);
    }
    refuse(index, "stands where such a model has gelu, silu or relu");
  }

  int match_feed_forward(int index, const std::string& block) {
    Transformer& model = found_.model;
    model.width = keys_at(index, "dense").at("units").integer();
    if (is_llama()) model.has_hidden_bias = flag_in(layers_[index].table, "bias", true);
    const int hidden = match_dense(index, block + "down");
    if (is_llama()) keys_at(hidden, "multiply", 2);
    const auto [linear, gated] =
        is_llama() ? order_inputs(hidden, "dense") : std::pair<size_t, size_t>();
    const int up = is_llama() ? source_of(hidden, linear) : match_activation(hidden);
    const int input = match_dense(up, block + "up");
    model.hidden = layers_[up].table.at("units").integer();
    if (!is_llama()) return input;
    const int gate = match_activation(source_of(hidden, gated));
    if (match_dense(gate, block + "gate") != input)
      refuse(gate, "reads another layer than the one it gates");
    return input;
  }

  int match_attention(int index, const std::string& name) {
    Transformer& model = found_.model;
    const Tree& keys = keys_at(index, "attention");
    model.heads = keys.at("heads").integer();
    model.kv_heads = keys.integer_or("kv_heads", model.heads);
    model.head_size = keys.integer_or("head_size", model.width / model.heads);
    model.attention_dropout = keys.real_or("dropout", 0);
    const Tree& rotary = keys.get("rotary");
    model.rotary = rotary.is(Tree::Kind::table) ? rotary : Tree();
    if (rotary.is(Tree::Kind::boolean) && rotary.boolean())
      model.rotary = Tree::table({{"base", 10000}});
    if (model.rotary.is(Tree::Kind::null) == is_llama()) {
      refuse(index, "must have rotary positions if the norms are rms_norm, and else none");
    }
    if (flag_in(keys, "causal", model.reads_text()) != model.reads_text())
      refuse(index, "is causal");
    if (is_llama()) {
      // A bias on o_proj alone, or on all but o_proj beside biases elsewhere, is filled up with
      // zeros.
      const bool has_bias = flag_in(keys, "bias", true);
      model.has_out_bias =
          flag_in(keys, "out_bias", has_bias) || (has_bias && model.has_hidden_bias);
      model.has_qkv_bias = has_bias || model.has_out_bias;
    } else if (model.kv_heads != model.heads || model.heads * model.head_size != model.width) {
      refuse(index, "has kv_heads or a head_size of its own, which only a Llama may");
    } else if (!model.reads_text()) {
      model.has_qkv_bias = flag_in(keys, "bias", true);
    }
    for (const char* part : {".q_proj", ".k_proj", ".v_proj"}) {
      name_tensors(name + part, layers_[index].name + part, model.has_qkv_bias);
    }
    name_tensors(name + ".o_proj", layers_[index].name + ".o_proj", model.has_out_bias);
    return source_of(index);
  }

  /// What all blocks must have in common. Dropout rates may differ, and the first block's count.
  std::string block_options() const {
    const Transformer& model = found_.model;
    return fmt::format("{} {} {} {} {} {} {} {} {} {}", model.width, model.hidden, model.heads,
                       model.kv_heads, model.head_size, model.activation, model.has_qkv_bias,
                       model.has_out_bias, model.has_hidden_bias, to_json(model.rotary));
  }

  void match_inputs(int index) {
    Transformer& model = found_.model;
    const auto take = [&](const char* type, bool has_bias) -> const Tree& {
      const Tree& keys = keys_at(index, type);
      name_tensors(type, layers_[index].name, has_bias);
      index = source_of(index);
      return keys;
    };
    if (!is_llama()) model.context = take("positions", false).integer_or("length", model.context);
    if (model.reads_text()) {
      model.vocabulary = take("embedding", false).at("num_embeddings").integer();
    } else {
      take("class_token", false);
      const Tree& size = take("patches", true).at("size");
      model.patch = size.is(Tree::Kind::list) ? transformed(size.items(), &Tree::integer)
                                              : Shape{size.integer()};
    }
    if (index != LayerSpec::network_input) refuse(index, "comes before such a model's first layer");
  }

  const std::vector<LayerSpec>& layers_;
  RecognisedTransformer found_;
};

}  // namespace

RecognisedTransformer recognise_transformer(const JobSpec& job) {
  if (job.networks.size() != 1) throw InputError("it has several networks");
  if (job.has_module()) throw InputError("it is a PyTorch module");
  return TransformerMatcher(job.networks[0].layers).match(job.task.sequence_length);
}

}  // namespace convoy
