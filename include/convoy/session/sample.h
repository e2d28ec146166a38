// Drawing pictures or text from a trained run.
#pragma once

#include <functional>
#include <optional>
#include "convoy/session/model_options.h"

namespace convoy {

struct SampleOptions {
  ModelOptions model;
  DeviceOptions device;
  int64_t count = 0;  ///< 0 gives as many pictures as the run's own grids have, or 500 tokens.
  uint32_t seed = 1;  ///< 0 gives the pictures of the run's own grids.

  // These are only for pictures.
  Path output;  ///< A .png for a grid, or a new folder. If empty, <job name>-samples.png.
  std::string class_name;  ///< A conditional GAN's class, by name or number. If empty, all in turn.

  // These are only for text.
  std::string prompt;
  std::optional<double> temperature;  ///< The default is 1, and 0 takes the likeliest token.
  int64_t top_k = 0;                  ///< 0 keeps all tokens.
  std::optional<double> top_p;        ///< The default is 1, which keeps all tokens.
  int64_t context = 0;  ///< The most tokens that attention sees. 0 takes the model's own.
  Path scores;          ///< If given, a .npy that gets the logits [drawn token, vocabulary].
  /// If given, it gets the text in pieces as they are drawn, except for a broken last character.
  std::function<void(const std::string& piece)> show_text;
};

struct SampleResult {
  UsedWeights weights;
  int64_t samples = 0;  ///< The number of pictures or tokens that were drawn, with an end token.
  uint32_t seed = 0;
  Path output;       ///< Where the pictures are. It is empty for text.
  std::string text;  ///< The prompt as the model got it, and what follows it up to the end token.
};

/// The first rank does all the work.
SampleResult sample(Session& session, const SampleOptions& options);
Tree to_tree(const SampleResult& result);

}  // namespace convoy
