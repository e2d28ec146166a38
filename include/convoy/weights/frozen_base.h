// A checkpoint does not hold the frozen matrices that came from train.init. It names each by its
// hash, and says where they lie: in its *base*. That is a Hugging Face folder or a safetensors
// file, and never another checkpoint, which its run may remove.
#pragma once

#include "convoy/weights/checkpoint.h"

namespace convoy {

/// Whether the checkpoints of a job with train.init leave the variable in their base. Vectors are
/// small, so a job that freezes only norms keeps checkpoints that need no other file.
inline bool belongs_in_base(const Variable& variable) {
  return variable.is_frozen_matrix() && !variable.skips_init;
}

/// Whether a job without train.init gets a base all the same, for the frozen matrices of its
/// PyTorch modules. It does if they are most of its weights, or if it holds them only in 16 bits.
/// With just a frozen table or two, its checkpoints so need no other file.
bool modules_need_base(const Graph& graph);

/// Chooses the base of the checkpoints that a job will write into `folder`, and returns it as
/// CheckpointHeader::base, which is empty if nothing belongs there. `source` is train.init, or the
/// checkpoint that the run resumes from. If it is empty, the variables' starting values are copied.
///
/// A Hugging Face folder stays where it is, and so does the base of `source`, unless it is another
/// run's copy. From any other file, which its owner may well delete or overwrite, the tensors are
/// copied into `folder`. `copies` overrides that choice, except for a checkpoint's own tensors.
/// `variables` only lends its buffer.
std::string settle_base(const Path& source, const Path& folder, std::optional<bool> copies,
                        VariableStore& variables);

/// Returns where the base of the checkpoint at `path` lies now, without reading it. Throws
/// InputError if it is missing. The header must have a base.
Path find_base(const CheckpointHeader& header, const Path& path);

/// Whether the weights at `source` have all the tensors that the checkpoint names. It reads them.
bool holds_base_of(const Path& source, const CheckpointHeader& header);

/// Lets all checkpoints beside the one at `path` find their base at `source`, which must hold it.
/// It does nothing if they have a copy, or if `source` is a checkpoint. Throws WriteError.
void link_base(const Path& source, const CheckpointHeader& header, const Path& path);

}  // namespace convoy
