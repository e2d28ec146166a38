// Fuzz targets: each gives any bytes to one of convoy's own parsers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "convoy/base/files.h"

namespace convoy::fuzz {

struct Target {
  std::string name;

  /// It may return, or throw an Error with the status for bad input. Anything else is a bug.
  void (*parse)(std::string_view input);

  std::vector<std::string> seeds;  ///< Inputs that it accepts.
  int runs = 0;                    ///< Of mutated seeds, among the unit tests.

  /// Why it refuses `input`, or nothing. It lets any other exception pass.
  std::string refusal_of(std::string_view input) const;
};

std::vector<Target> array_targets();
std::vector<Target> module_targets();
Target row_target();  ///< One of those.
std::vector<Target> text_targets();
std::vector<Target> token_targets();
const std::vector<Target>& all_targets();
const Target& target_named(const std::string& name);

/// Replaces a file of that name, in a folder that lasts as long as the process.
Path scratch_file(const std::string& name, std::string_view content);

/// The input of the target "npy" is up to two files, with this between them. Likewise for "idx".
constexpr std::string_view next_file = "\n--next--\n";

// These give a whole file from a header's fields.
std::string npy_file(const std::string& type, const std::string& shape, const std::string& values);
std::string safetensors_file(const std::string& header, int64_t data_bytes);
std::string nifti_file(int version, const std::vector<int64_t>& dim, int64_t datatype);
std::string bmp_file(int64_t header_bytes, int64_t bits, int64_t coding, const std::string& palette,
                     const std::string& pixels);

}  // namespace convoy::fuzz
