// Makes dataset files from images, volumes and text. docs/datasets.md describes the sources.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "convoy/base/files.h"
#include "convoy/data/describe.h"

namespace convoy {

/// What is done to each image or volume.
struct Preprocessing {
  Shape size;       ///< N, HxW or DxHxW. If empty, images keep their size.
  std::string fit;  ///< "crop", "pad" or "stretch". If empty, it crops images and pads volumes.
  int64_t channels = 0;         ///< 1 or 3. With 0, all get colour if any image has it.
  std::vector<double> spacing;  ///< A voxel's size in mm: one value, or depth, height and width.
  std::vector<double> window;   ///< The intensities that become 0 and 1.
  bool z_score = false;
  std::string alpha = "white";  ///< Or "black", to blend over; or "drop" or "keep" that channel.
};

/// A label table's columns, each by its heading or its number from 1. An empty one is guessed.
struct TableColumns {
  std::string file;
  std::string label;  ///< This may also list the columns of a one-hot table, divided by commas.
  std::string group;  ///< "none" keeps any column from being taken for groups.
  std::vector<std::string> targets;  ///< Columns of numbers to predict, or an array of them.

  // These three are for a table of features. The last two take lists, as `label` does.
  std::string id;
  std::vector<std::string> features;
  std::vector<std::string> dropped;

  bool guesses_labels = true;  ///< Whether a column may hold the labels without being headed so.
};

struct Renaming {
  std::string old_name;
  std::string new_name;
};

/// How labels become classes.
struct LabelRules {
  bool from_name = false;  ///< Whether a file's name, without its last number, is its label.
  std::string pattern;     ///< Or a regular expression whose first group finds the label there.
  std::string blank;       ///< The label for a table's empty cells. Without one they are errors.
  std::vector<Renaming> renamings;
  bool as_classes = false;   ///< Accepts labels that look like measurements, lists or misspellings.
  bool multi_label = false;  ///< Takes the labels for several of a row, whatever they look like.

  bool uses_names() const { return from_name || !pattern.empty(); }
};

/// How the training rows are shared out: by fractions, or into folds.
struct Partition {
  double val_fraction = 0;
  double test_fraction = 0;
  int64_t folds = 0;
  uint64_t seed = 0;

  bool is_asked() const { return val_fraction > 0 || test_fraction > 0 || folds > 0; }
};

/// The fields of JSON records, by name. An empty one is found among the usual names.
struct RecordFields {
  std::string text;
  std::string prompt;
  std::string input;
  std::string response;
  std::string prompt_template;  ///< As for lay_out_prompt(). If empty, it is the default.

  bool asks_for_prompts() const {
    return !prompt.empty() || !input.empty() || !response.empty() || !prompt_template.empty();
  }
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
  LabelRules label_rules;
  Path classes;  ///< For NumPy arrays: a file with a name on each line, for labels, masks or
                 ///< targets.
  std::vector<Path> masks;     ///< Where the masks are, if their names do not show it.
  bool skip_masks = false;     ///< Leaves out the files that look like masks.
  bool keep_masks = false;     ///< Takes them for images. Without either, they are paired.
  std::string encoding;        ///< The encoding of tables, captions, texts and names, if not UTF-8.
  std::vector<Path> captions;  ///< COCO's JSON.
  std::string inputs;          ///< Which array holds the images.
  std::string layout;          ///< Its axes, such as "nchw".
  std::string each_file;       ///< Whether each .npy in a folder is a "sample" or a "class".
  std::vector<std::string> dropped_arrays;  ///< Arrays beside the images that are not copied.
  bool keeps_arrays = false;  ///< Makes a dataset of the sources' arrays, each under its name.
  Preprocessing preprocessing;
  Partition partition;
  std::string tokens;  ///< For text: "char", which is the default, or "word".
  int64_t max_vocabulary = 0;
  Path tokenizer;  ///< In place of those two: a tokenizer.json, or a folder that holds one.
  RecordFields records;
  bool compress = false;
  int64_t max_shard_bytes = 0;
  int threads = 1;     ///< Never changes the output's bytes.
  int64_t memory = 0;  ///< The RAM that large scans may fill at once, in bytes; 0 for any amount.
  bool skip_bad = false;
  bool force = false;  ///< Replaces an existing output.
};

struct ConvertResult {
  DatasetDescription dataset;        ///< The file that was written.
  std::vector<std::string> skipped;  ///< "name: cause" for each item that `skip_bad` left out.
};

Tree to_tree(const ConvertResult& result);

/// Throws InputError for bad options. It reads no more than each source's first bytes.
void check_conversion(const ConvertOptions& options);

/// The output appears only when complete. Throws InputError on a bad source or option.
ConvertResult convert(const ConvertOptions& options);

/// Draws samples of a dataset as a PNG, with a row per class, or with their masks on them.
void write_grid(const DatasetLocation& dataset, const Path& png);

}  // namespace convoy
