// Makes dataset files from images. docs/datasets.md describes the sources that are understood.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "convoy/base/files.h"

namespace convoy {

struct ConvertOptions {
  Path source;
  Path output;
  int64_t size = 0;      ///< Scales the short side to this and crops the centre; 0: as found.
  int64_t channels = 0;  ///< 1 or 3; 0: colour if any image is.
  int threads = 1;       ///< Never changes the output's bytes.
  bool skip_bad = false;
  bool force = false;  ///< Replaces an existing output.
};

struct ConvertResult {
  std::vector<std::string> skipped;  ///< "name: cause", for the caller to list.
};

/// The output appears only when complete. Throws InputError on a bad source or option.
ConvertResult convert(const ConvertOptions& options);

/// Draws samples of a dataset file as a PNG, with a row per class.
void write_grid(const Path& dataset, const Path& png);

}  // namespace convoy
