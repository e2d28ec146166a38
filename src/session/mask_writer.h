// Writing a mask file for each input of a segmentation.
#pragma once

#include "convoy/convert/case_files.h"
#include "convoy/eval/prediction.h"

namespace convoy {

/// Stands for each row of a dataset as an input whose mask is a PNG. The masks are named after the
/// rows' source files, or by the rows' numbers unless each row has a name of its own.
std::vector<CaseFiles> png_masks_for_rows(const Path& dataset, const InputNames& names);

/// `inputs` has one for each prediction's row, and `preprocessing` is the training data's record.
/// Both must outlive the writer. Each rank may have one for the same folder, if all are made before
/// any writes. Throws InputError unless the folder is new or empty.
std::unique_ptr<PredictionWriter> make_mask_writer(const Path& folder,
                                                   const std::vector<CaseFiles>& inputs,
                                                   const Tree& preprocessing);

}  // namespace convoy
