// Makes dataset files from images, volumes and text. docs/converting.md describes the sources.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "convoy/base/files.h"
#include "convoy/data/dataset.h"

namespace convoy {

/// What is done to each image or volume.
struct Preprocessing {
  Shape size;            ///< N, HxW or DxHxW; empty: as found.
  std::string fit;       ///< "crop", "pad" or "stretch"; empty: crop images, and pad volumes.
  int64_t channels = 0;  ///< 1 or 3; 0: colour if any image is.
  std::vector<double> spacing;  ///< Of voxels in mm: one value, or depth, height and width.
  std::vector<double> window;   ///< The intensities that become 0 and 1.
  bool z_score = false;
  std::string alpha = "white";  ///< Or "black", to blend over; or "drop" or "keep" that channel.
};

/// Columns of a label table, each by its heading or its number from 1; empty: told from the table.
struct TableColumns {
  std::string file;
  std::string label;
  std::string group;  ///< Empty: none.
};

/// How the training rows are shared out: by fractions, or into folds.
struct Partition {
  double val_fraction = 0;
  double test_fraction = 0;
  int64_t folds = 0;
  uint64_t seed = 0;

  bool is_asked() const { return val_fraction > 0 || test_fraction > 0 || folds > 0; }
};

struct NamedSplit {
  std::string name;
  Path source;
};

struct ConvertOptions {
  Path source;  ///< May be empty where there are `splits`.
  Path output;
  std::vector<NamedSplit> splits;
  std::vector<std::string> labels;  ///< Tables, .npy files or an array's name; or "none".
  TableColumns columns;
  std::vector<Path> captions;  ///< COCO's JSON.
  std::string inputs;          ///< Which array holds the images.
  std::string layout;          ///< Its axes, such as "nchw".
  Preprocessing preprocessing;
  Partition partition;
  std::string tokens;  ///< For text: "char", which is the default, or "word".
  int64_t max_vocabulary = 0;
  bool compress = false;
  int64_t max_shard_bytes = 0;
  int threads = 1;  ///< Never changes the output's bytes.
  bool skip_bad = false;
  bool force = false;  ///< Replaces an existing output.
};

struct ConvertResult {
  std::vector<std::string> skipped;  ///< "name: cause", for the caller to list.
};

/// Throws InputError for what is wrong without more than a glance at the sources.
void check_conversion(const ConvertOptions& options);

/// The output appears only when complete. Throws InputError on a bad source or option.
ConvertResult convert(const ConvertOptions& options);

/// Draws samples of a dataset as a PNG, with a row per class.
void write_grid(const DatasetLocation& dataset, const Path& png);

}  // namespace convoy
