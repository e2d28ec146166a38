#include "jpeg_scan.h"

#include <algorithm>
#include <cstdint>
#include <cstdio>

// This needs <cstdio> first.
#include <jpeglib.h>

namespace convoy {
namespace {

bool is_all_zeros(std::string_view bytes) {
  return bytes.find_first_not_of('\0') == std::string_view::npos;
}

/// Removes the bytes before the next marker from `data`, and that marker, and returns the former.
std::string_view take_segment(std::string_view& data) {
  size_t end = data.find('\xff');
  while (end < data.size() - 1 && data[end + 1] == 0) end = data.find('\xff', end + 2);
  const std::string_view segment = data.substr(0, end);
  const size_t marker = data.find_first_not_of('\xff', segment.size());
  data.remove_prefix(marker == std::string_view::npos ? data.size() : marker + 1);
  return segment;
}

/// Steps through the Huffman codes between two markers, as in annex F of ITU-T T.81. An MCU is the
/// group of blocks, from all colour components, that covers one patch of the image.
class SegmentWalker {
 public:
  SegmentWalker(const jpeg_decompress_struct& jpeg, std::string_view segment)
      : jpeg_(jpeg), unread_(segment) {}

  /// False if its codes are invalid or run out.
  bool skip_mcu() {
    has_met_one_ = false;
    for (int block = 0; block < jpeg_.blocks_in_MCU && is_valid_; ++block) {
      skip_block(*jpeg_.cur_comp_info[jpeg_.MCU_membership[block]]);
    }
    return is_valid_;
  }

  /// After the segment's last MCU: whether it ends as an encoder ends it, whatever bytes follow.
  bool ends_properly() const {
    if (unread_.empty() || (padding_is(1) && bits_left_ > 0 && !rest_is_image_data())) return true;
    // A file whose end was never written has zeros there, which also decode as blocks.
    if (is_all_zeros(unread_)) return padding_is(0) && has_met_one_;
    return bits_left_ == 0 && !rest_is_image_data();
  }

 private:
  /// Whether all unread bits of the current byte have that value.
  bool padding_is(int bit) const {
    const int mask = (1 << bits_left_) - 1;
    return (byte_ & mask) == bit * mask;
  }

  bool rest_is_image_data() const {
    SegmentWalker rest = *this;
    while (!rest.unread_.empty() && rest.skip_mcu()) {
    }
    return rest.is_valid_ && rest.padding_is(1) && !is_all_zeros(unread_);
  }

  void skip_block(const jpeg_component_info& component) {
    constexpr int sixteen_zeros = 0xf0;
    skip_bits(read_symbol(*jpeg_.dc_huff_tbl_ptrs[component.dc_tbl_no]));
    int coefficients = 1;
    while (coefficients < DCTSIZE2 && is_valid_) {
      // Its halves count the zeros before the next coefficient, and that coefficient's bits.
      const int symbol = read_symbol(*jpeg_.ac_huff_tbl_ptrs[component.ac_tbl_no]);
      if (symbol % 16 == 0 && symbol != sixteen_zeros) return;
      coefficients += symbol / 16 + 1;
      skip_bits(symbol % 16);
    }
    if (coefficients > DCTSIZE2) is_valid_ = false;
  }

  /// The codes of one length are consecutive numbers, which follow those of the shorter ones.
  int read_symbol(const JHUFF_TBL& table) {
    int rank = 0;  // Among the codes of this length.
    int shorter_codes = 0;
    for (int length = 1; length <= 16; ++length) {
      rank = 2 * rank + read_bit();
      if (rank < table.bits[length]) return table.huffval[shorter_codes + rank];
      rank -= table.bits[length];
      shorter_codes += table.bits[length];
    }
    is_valid_ = false;
    return 0;
  }

  void skip_bits(int count) {
    for (int i = 0; i < count; ++i) read_bit();
  }

  int read_bit() {
    if (bits_left_ == 0) {
      is_valid_ = is_valid_ && !unread_.empty();
      if (!is_valid_) return 0;
      byte_ = static_cast<uint8_t>(unread_.front());
      unread_.remove_prefix(byte_ == 0xff ? 2 : 1);  // A zero follows, to tell it from a marker.
      bits_left_ = 8;
    }
    const int bit = byte_ >> --bits_left_ & 1;
    has_met_one_ = has_met_one_ || bit == 1;
    return bit;
  }

  const jpeg_decompress_struct& jpeg_;
  std::string_view unread_;
  int byte_ = 0;
  int bits_left_ = 0;
  bool is_valid_ = true;
  bool has_met_one_ = false;  ///< In the latest MCU.
};

bool has_all_coefficients(const jpeg_decompress_struct& jpeg) {
  return std::all_of(jpeg.coef_bits, jpeg.coef_bits + jpeg.num_components, [](const auto& lacking) {
    return std::ranges::all_of(lacking, [](int bits) { return bits == 0; });
  });
}

}  // namespace

bool has_single_scan(const jpeg_decompress_struct& jpeg) {
  return jpeg.progressive_mode == FALSE && jpeg.arith_code == FALSE &&
         jpeg.comps_in_scan == jpeg.num_components;
}

bool is_scan_intact(const jpeg_decompress_struct& jpeg, std::string_view data) {
  const int64_t count = int64_t{jpeg.MCUs_per_row} * jpeg.MCU_rows_in_scan;
  const int64_t per_segment = jpeg.restart_interval > 0 ? jpeg.restart_interval : count;
  for (int64_t first = 0; first < count; first += per_segment) {
    SegmentWalker walker(jpeg, take_segment(data));
    for (int64_t mcu = first; mcu < std::min(first + per_segment, count); ++mcu) {
      if (!walker.skip_mcu()) return false;
    }
    if (!walker.ends_properly()) return false;
  }
  return true;
}

bool is_progressive_padding(const jpeg_decompress_struct& jpeg, std::string_view file) {
  // More zeros than libjpeg reads ahead show that it has decoded some, in place of missing data.
  constexpr size_t decoded_zeros = 32;
  const auto count = static_cast<size_t>(jpeg.err->msg_parm.i[0]);
  const std::string_view read = file.substr(0, file.size() - jpeg.src->bytes_in_buffer);
  if (jpeg.coef_bits == nullptr || read.size() < count + decoded_zeros) return false;
  const size_t start = read.size() - count;
  if (is_all_zeros(read.substr(start - decoded_zeros, decoded_zeros))) return false;
  const bool precedes_end = jpeg.err->msg_parm.i[1] == JPEG_EOI;
  return precedes_end ? has_all_coefficients(jpeg) : is_all_zeros(read.substr(start));
}

}  // namespace convoy
