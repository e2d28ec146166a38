// Checkpoints: all variables, the optimizer's state and the step. docs/format-reference.md has the
// format.
#pragma once

#include "convoy/base/files.h"
#include "convoy/base/tree.h"
#include "convoy/exec/variables.h"
#include "convoy/io/hdf5/tensor_file.h"
#include "convoy/run_dir/folder.h"

namespace convoy {

/// Training has produced values that are not finite. Resuming would only repeat that.
class DivergedError : public Error {
 public:
  using Error::Error;
};

/// The names of the arrays that hold weights start with this.
constexpr std::string_view weights_prefix = "weights/";

struct CheckpointHeader {
  int64_t step = 0;       ///< Steps completed.
  std::string job;        ///< The resolved job file.
  std::string data;       ///< The training data's fingerprint.
  std::string selection;  ///< Selection::to_text(), from before this step's evaluation.
  std::string weights_hash;
  std::string inputs;   ///< Graph::inputs. Saving takes it from there.
  std::string base;     ///< JSON that names the weights which lie elsewhere; see frozen_base.h.
  std::string modules;  ///< JSON with the graphs of the job's PyTorch modules. Empty without any.
};

/// What `convoy inspect` says about a checkpoint.
struct CheckpointDescription {
  Path file;
  int64_t format_version = 0;
  CheckpointHeader header;
  std::map<std::string, Shape> tensors;
  Path base;                 ///< Where its frozen weights lie, if it does not hold them all.
  int64_t base_tensors = 0;  ///< How many of `tensors` lie there.
};

Tree to_tree(const CheckpointDescription& checkpoint);

/// All ranks call this together, and the first writes. That rank returns the weights' hash, which
/// `header` need not have. It refuses to save values that are not finite, and retries a failed
/// write.
std::string save_checkpoint(const Path& path, const CheckpointHeader& header, const Rank& rank,
                            VariableStore& variables);

/// These throw InputError on a damaged, foreign or newer file. All but the first read the arrays.
/// Verifying leaves the base alone, since an older checkpoint would be no remedy for its loss.
CheckpointHeader read_checkpoint_header(const Path& path);
CheckpointHeader verify_checkpoint(const Path& path);
CheckpointHeader verify_checkpoint(const TensorFileReader& file, const Path& path);
void load_checkpoint(const Path& path, VariableStore& variables);
/// For variables that hold another step of the same run, and so have its frozen weights already.
void reload_checkpoint(const Path& path, VariableStore& variables);
CheckpointDescription describe_checkpoint(const Path& path);

/// Returns the shapes of the weights in the file itself, by the variables' names.
std::map<std::string, Shape> weight_shapes_in(const TensorFileReader& file);

/// Returns the newest checkpoint that is whole, after a warning for each that is not, or nothing
/// if the folder has none. Throws InputError if all are damaged.
std::optional<CheckpointHeader> newest_sound_checkpoint(const RunFolder& folder);

}  // namespace convoy
