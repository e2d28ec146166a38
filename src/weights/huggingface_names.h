// How the tensors of Hugging Face's architectures correspond to those of convoy's layers.
#pragma once

#include "convoy/base/shape.h"

namespace convoy {

/// Where one of convoy's tensors lies in one of Hugging Face's.
struct TensorLink {
  enum class Form {
    same,
    transposed,  ///< GPT-2 stores a linear layer's matrix as [in, out].
    batched      ///< ViT stores its class token and its positions as [1, tokens, width].
  };

  std::string own;
  std::string theirs;
  Form form = Form::same;
  /// Theirs holds so many of convoy's side by side along its last axis: GPT-2's queries, keys and
  /// values.
  int64_t parts = 1;
  int64_t part = 0;
};

/// The tensors that lie in `theirs`, whose name may lack the prefix of the model's body. None if
/// no layer has it.
std::vector<TensorLink> links_from(const std::string& model_type, const std::string& theirs);

/// `own` must be a tensor of that architecture.
TensorLink link_to(const std::string& model_type, const std::string& own);

/// Whether it is a tensor that from_pretrained() leaves out too, such as a stored causal mask.
bool is_unused_tensor(const std::string& theirs);

}  // namespace convoy
