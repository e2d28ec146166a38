// The graph that draws text from a language model.
#pragma once

#include "convoy/model/model.h"

namespace convoy {

/// Whether the job's task is one that continues a text.
bool can_sample_text(const JobSpec& job);

/// Whether the network has attention or positions, and so sees a window of the text. A purely
/// recurrent one sees all of it. A PyTorch module always has a window.
bool has_window(const JobSpec& job);

/// The most tokens that its learned positions allow, if it has any.
std::optional<int64_t> learned_positions(const JobSpec& job);

/// It matters only to a network that has a window.
struct TextSamplerSetting {
  int64_t cached_tokens = 1;     ///< The most that the model will see at once.
  int64_t prefilled_tokens = 0;  ///< The most that precede a token whose scores are wanted.
  /// The type that a matrix has in its file. One of 16 bits is held as it is.
  std::function<DType(const std::string& name)> stored_type;
};

/// The sample program takes one token, and gives the next one's scores. Attention keeps its keys
/// and values in variables, which the prefill program fills from many tokens at a time. There is no
/// such program for a short prefill, or for a network with recurrent layers, whose state the
/// padding after a prompt would spoil. Both compute in fp32. The job's micro-batch must be 1.
///
/// A PyTorch module has no caches. Its sample program takes the whole window for each token.
Graph build_text_sampler(JobSpec& job, const DataShape& data, const TextSamplerSetting& setting);

}  // namespace convoy
