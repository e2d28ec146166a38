// A job file, read and checked. docs/job-reference.md describes every key.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>

#include "convoy/base/files.h"
#include "convoy/base/shape.h"
#include "convoy/base/tree.h"
#include "convoy/data/patch_spec.h"
#include "convoy/job/section.h"
#include "convoy/job/task.h"

namespace convoy {

namespace pt2 {
class Archive;
}

/// One file, or one group of files, of a dataset.
struct PartSpec {
  Path file;  ///< Absolute. It may be a glob, or a text file that lists files.
  std::string split;
  std::string inputs;
  std::string labels;
  std::string layout;
  int64_t first_label = 0;
};

/// The file and the split of "FILE[:SPLIT]". A colon in a folder's name or before ".h5" starts no
/// split.
std::pair<std::string, std::optional<std::string>> parse_location(const std::string& text);

/// The value of data.train, data.eval or data.test.
struct SourceSpec {
  std::vector<PartSpec> parts;  ///< Their rows follow each other. None for synthetic data.

  Shape synthetic;  ///< For text, just the length of a sequence.
  int64_t samples = 0;
  int64_t classes = 0;

  std::string origin;
};

/// The plain keys of [data.augment]. The model reads the rest, which depends on the images.
struct AugmentSpec {
  int64_t crop_padding = 0;
  bool flip = false;
};

struct DataSpec {
  SourceSpec train;
  std::optional<SourceSpec> eval;
  std::optional<SourceSpec> test;
  std::vector<double> mean;  ///< One value, or one per channel.
  std::vector<double> std;
  bool grey_to_rgb = false;  ///< Grey images are repeated in three channels, and then normalised.
  bool shuffle = true;
  int64_t shuffle_window_bytes = 0;
  std::optional<PatchSpec> patch;  ///< With this, the network sees patches of the cases.
  AugmentSpec augment;
  Tree stage;  ///< As written: true or a folder. Null where the files are read in place.
};

/// The folder that `stage` means in this process, whose variables a login node lacks. Throws
/// InputError.
Path stage_folder(const DataSpec& data);

/// Where a network or the use of a block has one of these keys, its layers inherit the value.
inline constexpr std::array inherited_layer_keys{"frozen", "lr_scale", "init", "init_std"};

/// One layer of a flat list, in which blocks and repeats have been expanded.
struct LayerSpec {
  /// In `inputs`, this stands for the network's input, and the numbers below it for its side
  /// inputs.
  static constexpr int network_input = -1;

  /// The origin of a `tile` that the model chose, and would choose anew for other shapes.
  static constexpr const char* chosen_by_model = "the default";

  std::string type;
  std::string name;
  std::vector<int> inputs;  ///< The indices of earlier layers.
  Tree table;  ///< All its keys. The layer's builder checks them and adds the defaults.
  /// Layers with the same stage share a rate under layer_decay. Unless the job names it, it is the
  /// name of the network's entry, or of the repeat of that entry, from which the layer came.
  std::string stage;
};

/// Only the keys of the chosen schedule are filled in.
struct OptimizerSpec {
  std::string type;
  Tree table;  ///< All its keys, among which the optimizer's type finds its own.
  double lr = 0;
  double clip_norm = 0;
  double layer_decay = 1;  ///< The ratio of each stage's learning rate to that of the next.
  std::vector<std::string> no_decay;  ///< The kinds of parameter that have no weight decay.

  std::string schedule;
  int64_t warmup_steps = 0;
  int64_t schedule_steps = 0;     ///< 0 until fix_schedule_steps().
  std::vector<int64_t> restarts;  ///< The steps after which annealing starts again, rising.
  double eta_min = 0;
  int64_t step_size = 0;
  double gamma = 0;
  double power = 0;

  /// Whether the rate falls to eta_min at schedule_steps, along a cosine or a polynomial.
  bool anneals() const { return schedule == "cosine" || schedule == "polynomial"; }
};

/// The PyTorch module that a network names with `file`. The model opens it.
struct ModuleSpec {
  Tree keys;  ///< The network's table, as the resolved job has it.
  Path file;  ///< What the job names. The archive may be a run's copy of that.
  std::shared_ptr<const pt2::Archive> archive;
  Range micro_batches;  ///< The sizes that it can train on.
};

struct NetworkSpec : NetworkRole {
  std::vector<LayerSpec> layers;         ///< None for a module.
  std::vector<std::string> block_names;  ///< To suggest when a layer's type is misspelt.
  bool trains_batch_norm = false;        ///< Whether it has a batch norm that is not frozen.
  OptimizerSpec optimizer;
  std::optional<ModuleSpec> module;
};

/// The type in which activations are stored, for a precision as job files name it.
DType storage_of(std::string_view precision);

/// Batch norm normalises within a micro-batch, and learns badly from fewer samples than these.
constexpr int64_t least_batch_norm_samples = 8;

struct TrainSpec {
  int64_t epochs = 0;  ///< One of these two is 0.
  int64_t steps = 0;
  int64_t batch = 0;
  int64_t micro_batch = 0;
  uint64_t seed = 0;
  bool tf32 = false;
  DType storage = DType::f32;  ///< A 16-bit type for mixed precision.
  Path init;
  bool check_init = true;  ///< Whether the job's data must suit what `init` was trained on.
  /// Whether the run folder gets a copy of the frozen weights from `init`, if the job says.
  std::optional<bool> copy_frozen;
  int64_t checkpoint_steps = 0;  ///< One of these two is 0.
  double checkpoint_seconds = 0;
  int64_t keep_checkpoints = 0;
  int64_t eval_every = 0;  ///< In steps; 0: after each epoch.
  int64_t log_every = 0;   ///< In steps; 0: by the run's length, once that is known.
  std::string select_by;   ///< The metric that picks the best checkpoint; empty for none.
  int64_t patience = 0;    ///< In evaluations; 0: never stop early.

  int64_t slots() const { return batch / micro_batch; }
};

struct ResourceSpec {
  std::string device;
  std::string transport;
  int nodes = 0;  ///< 0 or empty, here and below: not given.
  int ranks = 0;  ///< On all nodes together.
  int threads = 0;
  int64_t memory = 0;  ///< RAM on each node.
  int64_t gpu_memory = 0;
  std::string gpu_type;
  int64_t data_memory = 0;
  double walltime = 0;
  std::string site;  ///< A shipped profile's name, or an absolute path.
};

struct JobSpec {
  std::string name;
  DataSpec data;
  TaskSpec task;
  std::vector<NetworkSpec> networks;  ///< In the order of task.networks.
  TrainSpec train;
  ResourceSpec resources;

  Tree resolved;  ///< The file with its defaults and overrides filled in, without the layers.

  /// One of the tables of `resolved`.
  Section section(std::string_view key) { return Section(resolved, "top level").section(key); }

  /// Whether a network has a batch norm that is not frozen.
  bool trains_batch_norm() const;

  /// Whether a network is a PyTorch module.
  bool has_module() const;

  /// The sizes of micro-batch that all its networks can train on.
  Range micro_batches() const;

  /// Makes the schedule span `steps`, unless the job says otherwise.
  void fix_schedule_steps(int64_t steps);

  /// Replaces fix_schedule_steps() for a run that has done `step` steps of the job `recorded`. The
  /// schedule stays as it was. If the run is now to end later, a further cycle spans the rest.
  void continue_schedule(const Tree& recorded, int64_t step, int64_t steps);

  /// A job file that repeats this job from any folder.
  std::string to_toml() const;
};

struct Override {
  std::string key;     ///< Dotted.
  std::string value;   ///< TOML, or else a bare string.
  std::string origin;  ///< The flag as typed, starting with "--".
};

/// Gives the one name of a layer's key that has several, such as "units" for "out_features".
using KeyAlias = std::string (*)(const std::string& layer_type, const std::string& key);

/// One combination of the values in [sweep].
struct SweepPoint {
  std::string name;  ///< Of its run folder. It follows from the values, so a sweep can grow.
  Tree values;       ///< By dotted key.
};

struct Sweep {
  std::vector<SweepPoint> points;  ///< The last key varies fastest. None without a [sweep].
  int64_t max_running = 0;         ///< 0: no cap.
  int64_t max_queued = 0;
};

/// Reads the [sweep] of a job file, and throws InputError if it is wrong. The job itself is read by
/// load_job() in convoy/model/model.h, since only that module knows the tasks and the layers.
Sweep load_sweep(const Path& file, const std::vector<Override>& overrides = {});

/// Parses an override's value, and gives it the override's origin.
Tree value_of(const Override& change);

/// The comments that go above some keys of a job file, by dotted key.
using JobComments = std::map<std::string, std::string>;

/// Writes a parsed job file as TOML, with a line for each layer.
std::string job_file_text(const Tree& file, const JobComments& comments = {});

/// A value as TOML, on one line. Keys are written bare.
std::string inline_toml(const Tree& value);

/// Reads just the `layers` of `network`, with the `blocks` that they use. Throws InputError.
NetworkSpec read_network(const Section& network, Tree& blocks, const NetworkRole& role = {},
                         const std::vector<Override>& overrides = {}, KeyAlias alias = nullptr);

/// Throws InputError. Each value's origin is "<source>:<line>".
Tree parse_toml(std::string_view text, const std::string& source);

/// The keys, each with both values, in which two resolved jobs differ in a way that changes the
/// weights at a given step. The steps at which schedules end are left to the next function.
std::vector<std::string> differences_in_result(const Tree& before, const Tree& after);

/// Describes an annealing schedule whose first `step` learning rates differ from those of
/// `recorded`.
std::vector<std::string> differences_in_schedule(const Tree& recorded, const JobSpec& job,
                                                 int64_t step);

/// The keys in which `job`, whose model has been built, trains otherwise than `recorded` did.
std::vector<std::string> differences_from_record(Tree recorded, JobSpec job);

}  // namespace convoy
