#include "unicode_versions.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/io/text/unicode.h"
#include "pattern.h"

namespace convoy::bpe {
namespace {

/// Two old characters of one class, which take three and four bytes.
struct StandIn {
  int32_t narrow;
  int32_t wide;
};

constexpr StandIn like_upper{0x1e00, 0x10400};
constexpr StandIn like_lower{0x1e01, 0x10428};
constexpr StandIn like_uncased{0x4e00, 0x20000};
constexpr StandIn like_mark{0x20d0, 0x101fd};
constexpr StandIn like_number{0x966, 0x104a0};
constexpr StandIn like_format{0x200b, 0xe0001};

struct CodeRange {
  int32_t first;
  int32_t last;
  StandIn stand_in;
};

/// The letters, marks and numbers that Unicode 15 and 16 added, in order. With them is the
/// Mongolian vowel separator, which PCRE2 still takes for white space.
constexpr auto misjudged_ranges =
    std::to_array<CodeRange>({{0x897, 0x897, like_mark},        {0xcf3, 0xcf3, like_mark},
                              {0xece, 0xece, like_mark},        {0x180e, 0x180e, like_format},
                              {0x1c89, 0x1c89, like_upper},     {0x1c8a, 0x1c8a, like_lower},
                              {0xa7cb, 0xa7cc, like_upper},     {0xa7cd, 0xa7cd, like_lower},
                              {0xa7da, 0xa7da, like_upper},     {0xa7db, 0xa7db, like_lower},
                              {0xa7dc, 0xa7dc, like_upper},     {0x105c0, 0x105f3, like_uncased},
                              {0x10d40, 0x10d49, like_number},  {0x10d4a, 0x10d4f, like_uncased},
                              {0x10d50, 0x10d65, like_upper},   {0x10d69, 0x10d6d, like_mark},
                              {0x10d6f, 0x10d6f, like_uncased}, {0x10d70, 0x10d85, like_lower},
                              {0x10ec2, 0x10ec4, like_uncased}, {0x10efc, 0x10eff, like_mark},
                              {0x1123f, 0x11240, like_uncased}, {0x11241, 0x11241, like_mark},
                              {0x11380, 0x11389, like_uncased}, {0x1138b, 0x1138b, like_uncased},
                              {0x1138e, 0x1138e, like_uncased}, {0x11390, 0x113b5, like_uncased},
                              {0x113b7, 0x113b7, like_uncased}, {0x113b8, 0x113c0, like_mark},
                              {0x113c2, 0x113c2, like_mark},    {0x113c5, 0x113c5, like_mark},
                              {0x113c7, 0x113ca, like_mark},    {0x113cc, 0x113d0, like_mark},
                              {0x113d1, 0x113d1, like_uncased}, {0x113d2, 0x113d2, like_mark},
                              {0x113d3, 0x113d3, like_uncased}, {0x113e1, 0x113e2, like_mark},
                              {0x116d0, 0x116e3, like_number},  {0x11bc0, 0x11be0, like_uncased},
                              {0x11bf0, 0x11bf9, like_number},  {0x11f00, 0x11f01, like_mark},
                              {0x11f02, 0x11f02, like_uncased}, {0x11f03, 0x11f03, like_mark},
                              {0x11f04, 0x11f10, like_uncased}, {0x11f12, 0x11f33, like_uncased},
                              {0x11f34, 0x11f3a, like_mark},    {0x11f3e, 0x11f42, like_mark},
                              {0x11f50, 0x11f59, like_number},  {0x11f5a, 0x11f5a, like_mark},
                              {0x1342f, 0x1342f, like_uncased}, {0x13440, 0x13440, like_mark},
                              {0x13441, 0x13446, like_uncased}, {0x13447, 0x13455, like_mark},
                              {0x13460, 0x143fa, like_uncased}, {0x16100, 0x1611d, like_uncased},
                              {0x1611e, 0x1612f, like_mark},    {0x16130, 0x16139, like_number},
                              {0x16d40, 0x16d6c, like_uncased}, {0x16d70, 0x16d79, like_number},
                              {0x18cff, 0x18cff, like_uncased}, {0x1b132, 0x1b132, like_uncased},
                              {0x1b155, 0x1b155, like_uncased}, {0x1ccf0, 0x1ccf9, like_number},
                              {0x1d2c0, 0x1d2d3, like_number},  {0x1df25, 0x1df2a, like_lower},
                              {0x1e030, 0x1e06d, like_uncased}, {0x1e08f, 0x1e08f, like_mark},
                              {0x1e4d0, 0x1e4eb, like_uncased}, {0x1e4ec, 0x1e4ef, like_mark},
                              {0x1e4f0, 0x1e4f9, like_number},  {0x1e5d0, 0x1e5ed, like_uncased},
                              {0x1e5ee, 0x1e5ef, like_mark},    {0x1e5f0, 0x1e5f0, like_uncased},
                              {0x1e5f1, 0x1e5fa, like_number},  {0x2b739, 0x2b739, like_uncased},
                              {0x2ebf0, 0x2ee5d, like_uncased}, {0x31350, 0x323af, like_uncased}});

/// The characters that came after Unicode 9, and that NFC now moves or joins. The library does
/// neither, so each divides the text into parts that are normalised alone.
constexpr const char* unknown_to_nfc =
    R"([\x{7fd}\x{897}-\x{89f}\x{8ca}-\x{8d3}\x{9fe}\x{c3c}\x{d3b}\x{d3c}\x{eba}\x{1715})"
    R"(\x{1abf}-\x{1aeb}\x{1df6}-\x{1dfa}\x{a82c}\x{105c0}-\x{105f3}\x{10d24}-\x{10d27})"
    R"(\x{10d69}-\x{10d6d}\x{10eab}\x{10eac}\x{10efa}-\x{10eff}\x{10f46}-\x{10f50})"
    R"(\x{10f82}-\x{10f85}\x{11070}\x{1133b}\x{11380}-\x{113e2}\x{1145e}\x{11839}\x{1183a})"
    R"(\x{11930}\x{1193d}\x{1193e}\x{11943}\x{119e0}\x{11a34}\x{11a47}\x{11a99}\x{11d42})"
    R"(\x{11d44}\x{11d45}\x{11d97}\x{11f41}\x{11f42}\x{1611e}-\x{1612f}\x{16d63}-\x{16d6a})"
    R"(\x{16ff0}\x{16ff1}\x{1e08f}\x{1e130}-\x{1e136}\x{1e2ae}\x{1e2ec}-\x{1e2ef})"
    R"(\x{1e4ec}-\x{1e4ef}\x{1e5ee}\x{1e5ef}\x{1e6e3}-\x{1e6f5}])";

}  // namespace

std::string with_stand_ins(std::string_view text) {
  constexpr uint8_t first_lead_of_three = 0xe0;
  std::string changed(text);
  auto* bytes = reinterpret_cast<utf8proc_uint8_t*>(changed.data());
  for (int64_t at = 0; at < std::ssize(text); ++at) {
    if (bytes[at] < first_lead_of_three) continue;
    utf8proc_int32_t code = 0;
    const auto length = utf8proc_iterate(bytes + at, std::ssize(text) - at, &code);
    const auto* range = std::ranges::lower_bound(misjudged_ranges, code, {}, &CodeRange::last);
    if (range == misjudged_ranges.end() || code < range->first) continue;
    utf8proc_encode_char(length == 3 ? range->stand_in.narrow : range->stand_in.wide, bytes + at);
  }
  return changed;
}

std::string library_nfc(std::string_view text) {
  static const Pattern dividers(unknown_to_nfc);
  static const Pattern endless_marks(
      fmt::format(R"((?<!\p{{M}})\p{{M}}{{{}}})", input_limit::marks_in_a_row + 1));
  if (endless_marks.find(text)) {
    throw InputError("a letter is over the limit of {} combining marks; remove them",
                     input_limit::marks_in_a_row);
  }
  std::string normal;
  dividers.isolate(text, [&](Span part) { normal += normal_form(part.of(text)); });
  return normal;
}

}  // namespace convoy::bpe
