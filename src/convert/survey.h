// The first of a conversion's two passes. It settles the format and the number of rows, so that the
// second can stream into contiguous arrays.
#pragma once

#include <string>
#include <vector>

#include "convoy/convert/convert.h"
#include "source.h"

namespace convoy {

struct Survey {
  ImageFormat format;                      ///< Of every row of the output.
  std::vector<std::vector<int64_t>> kept;  ///< By split, the source's rows to convert, ascending.
  std::vector<std::string> skipped;        ///< "name: cause".
};

/// Reads each image's header; with skip_bad, decodes it too. Throws InputError.
Survey survey_source(Source& source, const ConvertOptions& options);

/// For messages.
std::string row_name(const SourceSplit& split, int64_t row);

/// Stops the conversion at a bad image.
[[noreturn]] void refuse_image(const SourceSplit& split, int64_t row, const std::string& cause,
                               const ConvertOptions& options);

int64_t total_rows(const Catalogue& catalogue);

}  // namespace convoy
