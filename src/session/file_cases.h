// The image and volume files that a model of masks or fields is asked about, as a dataset.
#pragma once

#include <functional>

#include "convoy/convert/case_files.h"
#include "convoy/device/communicator.h"
#include "convoy/session/model_inputs.h"

namespace convoy {

struct FileWindowOptions {
  ModelInputs model;
  PatchSpec windows;
  int threads = 1;
  bool skip_bad = false;  ///< A file that cannot be used then gets a warning, and no windows.
  /// As ImageFileOptions has it.
  std::function<bool()> has_unit_range;
};

struct FileWindows {
  std::unique_ptr<Dataset> rows;
  std::vector<int64_t> inputs;  ///< For each case, its place among the inputs.
};

/// Windows can be counted and shared out only once all sizes are known. So the ranks, which all
/// call this together, first read a share of the inputs each. That also finds every bad file before
/// anything is written. A file is then read again when its windows are. Throws InputError.
FileWindows open_file_windows(const std::vector<CaseFiles>& inputs,
                              const FileWindowOptions& options, Communicator& ranks);

}  // namespace convoy
