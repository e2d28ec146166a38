#pragma once

#include "convoy/model/model.h"
#include "support/catch.h"
#include "support/scratch.h"

namespace convoy {

/// Tests that expect line numbers count on this layout.
constexpr const char* sample_job = R"([data]
train = "data/d.h5:train"

[networks.model]
layers = [
  { type = "conv", channels = 4, kernel = 3 },
  { type = "batch_norm" },
  { type = "flatten" },
  { type = "dense", units = 10, name = "head" },
]

[optimizer]
type = "adam"

[train]
epochs = 3
batch = 96
)";

/// `text` with one piece of it replaced.
inline std::string edited(const std::string& from, const std::string& to,
                          std::string text = sample_job) {
  const size_t at = text.find(from);
  REQUIRE(at != std::string::npos);
  return text.replace(at, from.size(), to);
}

/// Loads `text` as job.toml, with each of `settings` given as --set.
inline JobSpec load_text(const std::string& text, const std::vector<std::string>& settings = {}) {
  static const ScratchFolder folder;
  std::vector<Override> overrides;
  for (const std::string& setting : settings) {
    const size_t equals = setting.find('=');
    overrides.push_back(
        {setting.substr(0, equals), setting.substr(equals + 1), "--set " + setting});
  }
  write_file(folder / "job.toml", text);
  return load_job(folder / "job.toml", overrides);
}

/// An edit of the sample job, and what its error must say.
struct Mistake {
  const char* from;
  const char* to;
  const char* place;
  const char* found;
  const char* fix;
};

}  // namespace convoy
