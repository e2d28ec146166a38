// The transformers that convoy shares with Hugging Face, between a config.json and a job's layers.
// Failures throw InputError.
#pragma once

#include <map>

#include "convoy/job/job.h"

namespace convoy {

/// The sizes and options of a stack of pre-norm blocks.
struct Transformer {
  enum class Family {
    gpt2,   ///< Learned positions, layer norms and a plain feed-forward part.
    llama,  ///< Rotary positions, RMS norms and a gated feed-forward part.
    vit     ///< GPT-2's blocks over an image's patches and a class token, with no causal mask.
  };

  Family family = Family::gpt2;
  int64_t blocks = 0;
  int64_t width = 0;
  int64_t hidden = 0;  ///< The width inside the feed-forward part.
  int64_t heads = 0;
  int64_t kv_heads = 0;
  int64_t head_size = 0;
  std::string activation;  ///< As config.json names it.
  double eps = 0;
  bool has_qkv_bias = true;
  bool has_out_bias = true;
  bool has_hidden_bias = true;
  Tree rotary;  ///< The attention layer's table of that name, or null.

  double input_dropout = 0;
  double branch_dropout = 0;  ///< Before a branch is added to the residual stream.
  double attention_dropout = 0;

  int64_t vocabulary = 0;
  int64_t context = 0;  ///< The longest sequence that it is meant for.
  bool is_tied = false;

  Shape image;  ///< Height, width and channels.
  Shape patch;
  std::vector<std::string> classes;

  bool reads_text() const { return family != Family::vit; }
};

/// Reads a config.json, which messages call `source`. It refuses by name any other architecture,
/// and any option that would make Hugging Face compute something else.
Transformer read_config(Tree config, const std::string& source);

/// The keys of config.json that decide what the model computes.
Tree config_of(const Transformer& model);

/// A job that fine-tunes the model, with nothing in [data]. With a `lora_rank` above 0 the network
/// is frozen, and each dense and attention layer of the blocks gets an adapter.
Tree fine_tuning_job(const Transformer& model, int64_t lora_rank);

/// Lets the head of such a job for a ViT learn anew, and faster than the trained layers.
void renew_head(Tree& job);

/// A job's network, seen as one of the families.
struct RecognisedTransformer {
  Transformer model;  ///< Without what only the data tells: `image` and `classes`.
  /// For each tensor that Hugging Face's model has, under the name that fine_tuning_job() would
  /// give it, the name in this job. A bias that the job leaves out is listed too.
  std::map<std::string, std::string> tensors;
};

/// `job` must have been built into a graph, which gives its layers their defaults. The layers may
/// have any names. It throws an error that names the first layer that no family has.
RecognisedTransformer recognise_transformer(const JobSpec& job);

/// For a message: the options in which `own` computes something else from the tensors of `saved`,
/// although their shapes may agree.
std::vector<std::string> differences_in_options(const Transformer& saved, const Transformer& own);

}  // namespace convoy
