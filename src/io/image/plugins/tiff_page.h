// The pixels of one page of a TIFF file.
#pragma once

#include "convoy/io/image/image.h"
#include "tiff_file.h"

namespace convoy {

constexpr const char* no_data_caveat = "set the pixels that are marked as having no data to 0";

struct PageOptions {
  bool is_legacy = false;        ///< As DecodeOptions::legacy_tiff.
  bool ignores_palette = false;  ///< For a channel of a stack, whose palette only tints it.
};

/// The current page, upright and with all its bands. Unsigned values of under 8 bits are stretched
/// to 255, and all others keep their numbers.
Image read_tiff_page(const TiffFile& file, const PageOptions& options);

}  // namespace convoy
