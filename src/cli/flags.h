// The flags that several commands share.
#pragma once

#include <charconv>

#include "arguments.h"
#include "convoy/data/dataset.h"
#include "convoy/session/job_source.h"
#include "convoy/session/model_options.h"

namespace convoy::cli {

// The flags of the commands that take a job file.

/// `own`, then --set, --point, and a flag for each key of [resources].
std::vector<Option> job_flags(std::vector<Option> own);
Option run_dir_flag();
Option debug_sync_flag();

/// Reads the operand, job_flags() and --run-dir. Throws InputError.
JobOptions read_job_options(const Arguments& arguments);

// The flags of the commands that use a trained model.

Option checkpoint_flag();

/// `own`, then --checkpoint, --job and --set.
std::vector<Option> model_flags(std::vector<Option> own);
ModelOptions read_model_options(const Arguments& arguments, const Path& source);

/// `own`, then --device and --threads.
std::vector<Option> device_flags(std::vector<Option> own);
DeviceOptions read_device_options(const Arguments& arguments);

/// " with the weights of step 40", or nothing for a file from another tool.
std::string step_phrase(const UsedWeights& weights);

// Flags that describe images: their size, and where a foreign HDF5 file keeps them.

/// `own`, then --inputs, --labels, --layout and --first-label.
std::vector<Option> with_array_options(std::vector<Option> own);

DatasetLocation location_in(const Arguments& arguments, const Path& file, const std::string& split);

/// The numbers in a value such as "48x64", or none if the flag is absent.
template <class Number>
std::vector<Number> numbers_in(const Arguments& arguments, const char* flag, char separator,
                               const char* example) {
  std::vector<Number> numbers;
  if (!arguments.has(flag)) return numbers;
  for (const std::string& part : split(lowercase(arguments.text(flag)), separator)) {
    const char* end = part.data() + part.size();
    const auto [stop, error] = std::from_chars(part.data(), end, numbers.emplace_back());
    if (error == std::errc() && stop == end) continue;
    throw InputError("--{} must be like {}, found '{}'", flag, example, arguments.text(flag));
  }
  return numbers;
}

inline Shape read_size(const Arguments& arguments) {
  return numbers_in<int64_t>(arguments, "size", 'x', "64, 48x64 or 32x64x64");
}

}  // namespace convoy::cli
