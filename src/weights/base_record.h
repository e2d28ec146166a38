// What a checkpoint says of its base, and reading the tensors there. See frozen_base.h.
#pragma once

#include "convoy/base/record.h"
#include "convoy/weights/checkpoint.h"
#include "tensor_source.h"

namespace convoy {

struct NamedTensor {
  std::string name;
  Shape shape;
  std::string hash;  ///< Of its shape and its values in fp32, as Digests gives it.
  CONVOY_FIELDS(name, shape, hash)
};

struct BaseRecord {
  Path path;
  Path relative_path;  ///< From the checkpoint's folder, for when both have moved.
  std::vector<NamedTensor> tensors;
  CONVOY_FIELDS(path, relative_path, tensors)

  /// The name of a run's own copy, which follows from the tensors.
  std::string copy_name() const;
  TensorShapes shapes() const;
};

/// The record in the header of the checkpoint at `path`. It has no tensors if there is no base.
BaseRecord base_record_of(const CheckpointHeader& header, const Path& path);

/// Whether the file has a name that BaseRecord::copy_name() gives.
bool is_base_copy(const Path& file);

/// The folder from which the checkpoint at `path` looks for its base.
Path folder_of_checkpoint(const Path& path);

/// The link in that folder by which a user names the base anew.
constexpr const char* base_link_name = "base";

/// A checkpoint's `own` tensors together with those in its base. Each of the latter is checked
/// against its hash whenever it is read or mapped, and a difference throws InputError.
TensorSourcePtr with_base_tensors(TensorSourcePtr own, const CheckpointHeader& header,
                                  const Path& path);

}  // namespace convoy
