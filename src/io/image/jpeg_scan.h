// Tells a JPEG that merely has spare bytes, or lacks its end marker, from a damaged one.
//
// libjpeg gives the same warning for both. Damage usually makes it lose count of the blocks, finish
// the image early and with wrong pixels, and take the rest of the real data for spare bytes.
#pragma once

#include <string_view>

struct jpeg_decompress_struct;

namespace convoy {

/// Whether `jpeg` has one scan, which is Huffman-coded, as in every baseline file.
bool has_single_scan(const jpeg_decompress_struct& jpeg);

/// Whether that scan holds all its blocks, and whatever follows them is no image data. `data` runs
/// from the scan's first byte to the end of the file. Decompression must have started.
bool is_scan_intact(const jpeg_decompress_struct& jpeg, std::string_view data);

/// For a progressive file, while libjpeg warns of extraneous bytes: whether they are padding. They
/// are if they follow the last of all the scans that the image needs, or if they are zeros.
bool is_progressive_padding(const jpeg_decompress_struct& jpeg, std::string_view file);

}  // namespace convoy
