// NIfTI-1 and -2 volumes. They are turned, without interpolation, so that the width runs towards
// the subject's right, the height towards the front and the depth towards the top of the head
// (RAS).
#include <nifti2_io.h>

#include <cmath>
#include <cstring>
#include <memory>

#include "convoy/base/error.h"
#include "convoy/base/input_limits.h"
#include "convoy/base/units.h"
#include "convoy/io/image/values.h"
#include "convoy/io/unaligned.h"
#include "plugins.h"

namespace convoy {
namespace {

using NiftiHeader = std::unique_ptr<nifti_image, void (*)(nifti_image*)>;

constexpr const char* damaged_header = "bad NIfTI data: its header is damaged";

/// nifti_clib indexes by the number of axes unchecked, takes a negative extent for 1, and prints
/// its own complaints. `header` is in this machine's byte order.
template <class Stored>
void check_nifti_header(const Stored& header) {
  const int64_t axes = header.dim[0];
  if (axes < 1 || axes > 7) throw InputError("bad NIfTI data: it has {} axes", axes);
  const Shape extents(header.dim + 1, header.dim + 1 + axes);
  int64_t values = 1;
  for (int64_t axis = 0; axis < axes; ++axis) {
    // Some programs write 0 for a lack of time points.
    const int64_t extent = axis >= 3 && extents[axis] == 0 ? 1 : extents[axis];
    if (extent < 1) throw InputError("bad NIfTI data: its shape is {}", format_shape(extents));
    if (extent > input_limit::sample_values / values) {
      throw InputError("it is {}, over the limit of {} values", format_shape(extents),
                       input_limit::sample_values);
    }
    values *= extent;
  }
  int value_bytes = 0;
  nifti_datatype_sizes(header.datatype, &value_bytes, nullptr);
  if (value_bytes == 0) throw InputError("bad NIfTI data: its type is {}", header.datatype);
  if (header.vox_offset <= input_limit::nifti_header_bytes) return;
  throw InputError("its NIfTI header is over the limit of {}",
                   format_bytes(input_limit::nifti_header_bytes));
}

bool is_nifti_2(std::string_view file) {
  return file.substr(4, 3) == "n+2";
}

template <class Stored>
Stored in_native_order(Stored stored) {
  constexpr int version = std::is_same_v<Stored, nifti_1_header> ? 1 : 2;
  if (version == 1 ? NIFTI_NEEDS_SWAP(stored) : NIFTI2_NEEDS_SWAP(stored)) {
    swap_nifti_header(&stored, version);
  }
  return stored;
}

template <class Stored>
Stored header_in(std::string_view file) {
  if (file.size() < sizeof(Stored)) throw InputError("bad NIfTI data: the file is truncated");
  const auto stored = load_unaligned<Stored>(file.data(), 0);
  check_nifti_header(in_native_order(stored));
  return stored;
}

NiftiHeader read_nifti_header(std::string_view file) {
  NiftiHeader header(is_nifti_2(file)
                         ? nifti_convert_n2hdr2nim(header_in<nifti_2_header>(file), nullptr)
                         : nifti_convert_n1hdr2nim(header_in<nifti_1_header>(file), nullptr),
                     nifti_image_free);
  if (!header || header->iname_offset < 0) throw InputError(damaged_header);
  header->ny = header->ndim < 2 ? 1 : header->ny;
  header->nz = header->ndim < 3 ? 1 : header->nz;
  return header;
}

ValueType value_type_of(const nifti_image& header) {
  const int code = header.datatype;
  const auto of_kind = [&](char kind) {
    return ValueType{kind, header.nbyper, header.byteorder != nifti_short_order()};
  };
  if (is_among(code, {DT_UINT8, DT_UINT16, DT_UINT32, DT_UINT64})) return of_kind('u');
  if (is_among(code, {DT_INT8, DT_INT16, DT_INT32, DT_INT64})) return of_kind('i');
  if (is_among(code, {DT_FLOAT32, DT_FLOAT64})) return of_kind('f');
  throw InputError("its NIfTI values are {}, not plain integers or reals",
                   nifti_datatype_string(header.datatype));
}

/// One axis of the turned volume, in terms of the stored values.
struct TurnedAxis {
  int64_t extent = 1;
  int64_t start = 0;
  int64_t stride = 0;
  double spacing = 0;
};

/// Depth, height and width.
using TurnedAxes = std::array<TurnedAxis, 3>;

/// The sform has the say, as in most tools, and then the qform.
const nifti_dmat44& affine_of(const nifti_image& header) {
  return header.sform_code > 0 ? header.sto_xyz : header.qto_xyz;
}

double millimetres_per_unit(const nifti_image& header) {
  if (header.xyz_units == NIFTI_UNITS_METER) return 1e3;
  return header.xyz_units == NIFTI_UNITS_MICRON ? 1e-3 : 1;
}

TurnedAxes turned_axes(const nifti_image& header) {
  const nifti_dmat44& world = affine_of(header);
  std::array<int, 3> codes{};
  nifti_dmat44_to_orientation(world, codes.data(), &codes[1], &codes[2]);
  const std::array<int64_t, 3> extents{header.nx, header.ny, header.nz};
  const double millimetres = millimetres_per_unit(header);
  TurnedAxes axes{};
  int64_t stride = 1;
  for (size_t i = 0; i < 3; stride *= extents[i++]) {
    const double spacing = std::hypot(world.m[0][i], world.m[1][i], world.m[2][i]) * millimetres;
    if (codes[i] == 0 || !std::isfinite(spacing)) {
      throw InputError("bad NIfTI data: its orientation matrix is singular");
    }
    // The codes come in pairs: towards the right, left, front, back, top and bottom.
    const bool is_reversed = codes[i] % 2 == 0;
    axes[2 - (codes[i] - 1) / 2] = {extents[i], is_reversed ? (extents[i] - 1) * stride : 0,
                                    is_reversed ? -stride : stride, spacing};
  }
  return axes;
}

ScanCorners corners_of(const nifti_image& header, const TurnedAxes& axes) {
  const auto place_of = [&](int64_t index) {
    const int64_t line = index / header.nx;
    const std::array<int64_t, 4> voxel{index % header.nx, line % header.ny, line / header.ny, 1};
    std::array<double, 3> place{};
    for (size_t i = 0; i < 3; ++i) {
      for (size_t j = 0; j < 4; ++j)
        place[i] += affine_of(header).m[i][j] * static_cast<double>(voxel[j]);
      place[i] *= millimetres_per_unit(header);
    }
    return place;
  };
  const int64_t first = axes[0].start + axes[1].start + axes[2].start;
  ScanCorners corners{place_of(first)};
  for (size_t i = 0; i < 3; ++i)
    corners[i + 1] = place_of(first + (axes[i].extent - 1) * axes[i].stride);
  return corners;
}

bool is_scaled(const nifti_image& header) {
  return header.scl_slope != 0 && (header.scl_slope != 1 || header.scl_inter != 0);
}

/// The time points, or components, become channels.
ImageOutline outline_of(const nifti_image& header) {
  int64_t channels = 1;
  for (int64_t axis = 4; axis <= header.ndim; ++axis)
    channels = checked_mul(channels, header.dim[axis]);
  const TurnedAxes axes = turned_axes(header);
  const auto& [deep, high, wide] = axes;
  const DType type = pixel_type_for(value_type_of(header));
  return {.format = {high.extent, wide.extent, channels, is_scaled(header) ? DType::f32 : type,
                     deep.extent},
          .spacing = {deep.spacing, high.spacing, wide.spacing},
          .corners = corners_of(header, axes)};
}

/// Whether the file's order is that of the turned volume.
bool is_plain(const TurnedAxes& axes) {
  const auto& [deep, high, wide] = axes;
  return wide.stride == 1 && high.stride == wide.extent && deep.stride == high.extent * wide.extent;
}

/// Calls visit(index in the turned volume, index in the file) for each voxel. It goes cube by cube,
/// so that neither side leaves the cache where the axes have changed places.
template <class Visit>
void for_each_voxel(const TurnedAxes& axes, const Visit& visit) {
  const auto [deep, high, wide] = axes;
  constexpr int64_t side = 16;
  const int64_t run = std::abs(wide.stride) == 1 ? wide.extent : side;
  for (int64_t front = 0; front < deep.extent; front += side) {
    for (int64_t top = 0; top < high.extent; top += side) {
      for (int64_t left = 0; left < wide.extent; left += run) {
        const int64_t right = std::min(left + run, wide.extent);
        for (int64_t z = front; z < std::min(front + side, deep.extent); ++z) {
          for (int64_t y = top; y < std::min(top + side, high.extent); ++y) {
            const int64_t line = (z * high.extent + y) * wide.extent;
            const int64_t stored =
                deep.start + z * deep.stride + high.start + y * high.stride + wide.start;
            for (int64_t x = left; x < right; ++x) visit(line + x, stored + x * wide.stride);
          }
        }
      }
    }
  }
}

/// `stored` has its channels one after the other.
Image turned(Image stored, const TurnedAxes& axes) {
  const int64_t channels = stored.format.channels;
  if (channels == 1 && is_plain(axes)) return stored;
  Image volume = stored.with_format(stored.format);
  with_pixel_type(stored.format.type, [&]<class Value>(Value) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      const uint8_t* from = stored.bytes.data() + channel * (stored.format.bytes() / channels);
      uint8_t* to = volume.bytes.data() + channel * sizeof(Value);
      for_each_voxel(axes, [=](int64_t voxel, int64_t in_file) {
        store_unaligned(to, voxel * channels, load_unaligned<Value>(from, in_file));
      });
    }
  });
  return volume;
}

/// `volume` holds float32. NaN is how analysis programs mark what lies outside the brain.
void apply_scaling(const nifti_image& header, Image& volume) {
  const double slope = header.scl_slope != 0 ? header.scl_slope : 1;
  const double intercept = header.scl_slope != 0 ? header.scl_inter : 0;
  uint8_t* values = volume.bytes.data();
  for (int64_t i = 0, count = volume.format.values(); i < count; ++i) {
    const auto value = load_unaligned<float>(values, i);
    if (std::isnan(value)) volume.caveat = "set NaN voxels to 0";
    store_unaligned(values, i,
                    std::isnan(value) ? 0 : static_cast<float>(value * slope + intercept));
  }
  require_finite(volume);
}

ImageOutline outline_nifti(std::string_view start) {
  return outline_of(*read_nifti_header(start));
}

Image decode_nifti(std::string_view file, const DecodeOptions& /*options*/) {
  const NiftiHeader header = read_nifti_header(file);
  if (header->iname_offset > std::ssize(file)) throw InputError(damaged_header);
  const ImageOutline outline = outline_of(*header);
  const ValueType type = value_type_of(*header);
  Image volume = turned(image_of_values(file.substr(header->iname_offset), type, outline.format),
                        turned_axes(*header));
  volume = widened(std::move(volume), outline.format.type);
  volume.spacing = outline.spacing;
  volume.corners = outline.corners;
  if (is_scaled(*header) || type.kind == 'f') apply_scaling(*header, volume);
  return volume;
}

/// The scan's header, for one volume of unscaled values. It keeps the fields that place the voxels
/// as they are, since the library would round them, and drops the texts, which may name a patient.
template <class Stored>
std::string header_like(std::string_view scan, DType type) {
  constexpr size_t extension_flag_bytes = 4;
  Stored header = in_native_order(header_in<Stored>(scan));
  if (header.dim[0] > 3) header.dim[0] = 3;
  std::fill(header.dim + header.dim[0] + 1, std::end(header.dim), 1);
  header.datatype = type == DType::u8 ? DT_UINT8 : type == DType::u16 ? DT_UINT16 : DT_FLOAT32;
  header.bitpix = static_cast<int16_t>(8 * size_of(type));
  header.vox_offset = sizeof header + extension_flag_bytes;
  header.scl_slope = 1;
  header.scl_inter = header.cal_min = header.cal_max = 0;
  header.intent_code = NIFTI_INTENT_NONE;
  header.intent_p1 = header.intent_p2 = header.intent_p3 = 0;
  std::ranges::fill(header.intent_name, 0);
  std::ranges::fill(header.descrip, 0);
  std::ranges::fill(header.aux_file, 0);
  if constexpr (std::is_same_v<Stored, nifti_1_header>) std::ranges::fill(header.db_name, 0);
  std::string bytes(sizeof header + extension_flag_bytes, '\0');
  store_unaligned(bytes.data(), 0, header);
  return bytes;
}

std::string encode_nifti(const Image& image, std::string_view scan) {
  const NiftiHeader header = read_nifti_header(scan);
  const ImageFormat& format = image.format;
  if (outline_of(*header).format.extents() != format.extents()) {
    throw InputError("it has changed since it was read");
  }
  std::string file = is_nifti_2(scan) ? header_like<nifti_2_header>(scan, format.type)
                                      : header_like<nifti_1_header>(scan, format.type);
  const size_t header_bytes = file.size();
  file.resize(header_bytes + image.bytes.size());
  const uint8_t* from = image.bytes.data();
  char* to = &file[header_bytes];
  with_pixel_type(format.type, [&]<class Value>(Value) {
    for_each_voxel(turned_axes(*header), [=](int64_t voxel, int64_t in_file) {
      store_unaligned(to, in_file, load_unaligned<Value>(from, voxel));
    });
  });
  return file;
}

}  // namespace
}  // namespace convoy

extern "C" const convoy::Codec* convoy_nifti_plugin() {
  nifti_set_debug_level(0);
  static const convoy::Codec codec{convoy::decode_nifti, convoy::outline_nifti,
                                   convoy::encode_nifti};
  return &codec;
}
