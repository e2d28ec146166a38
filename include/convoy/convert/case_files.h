// The files that a segmentation model is asked about, and the masks that answer them.
#pragma once

#include <functional>
#include <span>

#include "convoy/base/files.h"
#include "convoy/base/tree.h"
#include "convoy/data/cases.h"

namespace convoy {

class NpyImages;

/// The files of one case: a single one, or one for each modality in the order of the channels.
struct CaseFiles {
  std::vector<Path> files;
  Path name;  ///< Its mask's path in the output folder, with the ending: "a.nii.gz" or "b/c.png".
  std::shared_ptr<const NpyImages> array;  ///< The only file, if that holds many cases,
  int64_t row = 0;                         ///< and this one's place in it.
};

/// Throws InputError if that input of `predict` does not exist.
void require_input(const Path& input);

/// Finds the cases among `inputs`, which are files and folders. `preprocessing` is the training
/// data's record, and may be null. Throws InputError if a case lacks a modality, or two would give
/// one name.
std::vector<CaseFiles> find_case_files(std::span<const Path> inputs, const Tree& preprocessing);

/// The cases in a .npy file whose axes are in the order of `layout`. Throws InputError.
std::vector<CaseFiles> cases_in_array(const Path& file, const std::string& layout);

/// Reads a case as `convert` would store it in a dataset of that `format`, but at its own size: the
/// record's `size` and `spacing` are left to the caller. Throws InputError with only the cause.
/// Numbers that the format's type cannot hold are refused, so a caller that normalises each case
/// does better to ask for float32. Before a picture's integers become floats from 0 to 1, it calls
/// `before_scaling` with their type, unless that is empty.
Image read_case(const CaseFiles& source, const CaseFormat& format, const Tree& preprocessing,
                const std::function<void(DType)>& before_scaling = {});

/// The content of the mask file for `source`. `classes` has a class number for each position of
/// read_case(), whose extents are `extents`. The file has the input's own size, orientation and
/// affine, and the values or the palette that the training masks had.
std::string encode_mask(const CaseFiles& source, const Extents& extents,
                        std::span<const uint16_t> classes, const Tree& preprocessing);

}  // namespace convoy
