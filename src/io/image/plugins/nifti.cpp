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
#include "plugins.h"

namespace convoy {
namespace {

using NiftiHeader = std::unique_ptr<nifti_image, void (*)(nifti_image*)>;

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

template <class Stored>
Stored header_in(std::string_view file) {
  Stored stored{};
  if (file.size() < sizeof stored) throw InputError("bad NIfTI data: the file is truncated");
  std::memcpy(&stored, file.data(), sizeof stored);
  constexpr int version = std::is_same_v<Stored, nifti_1_header> ? 1 : 2;
  Stored native = stored;
  if (version == 1 ? NIFTI_NEEDS_SWAP(stored) : NIFTI2_NEEDS_SWAP(stored)) {
    swap_nifti_header(&native, version);
  }
  check_nifti_header(native);
  return stored;
}

NiftiHeader read_nifti_header(std::string_view file) {
  NiftiHeader header(file.substr(4, 3) == "n+2"
                         ? nifti_convert_n2hdr2nim(header_in<nifti_2_header>(file), nullptr)
                         : nifti_convert_n1hdr2nim(header_in<nifti_1_header>(file), nullptr),
                     nifti_image_free);
  if (!header || header->iname_offset < 0 || header->iname_offset > std::ssize(file)) {
    throw InputError("bad NIfTI data: its header is damaged");
  }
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

/// Depth, height and width. The sform has the say, as in most tools, and then the qform.
std::array<TurnedAxis, 3> turned_axes(const nifti_image& header) {
  const nifti_dmat44& world = header.sform_code > 0 ? header.sto_xyz : header.qto_xyz;
  std::array<int, 3> codes{};
  nifti_dmat44_to_orientation(world, codes.data(), &codes[1], &codes[2]);
  const std::array<int64_t, 3> extents{header.nx, header.ny, header.nz};
  const double millimetres = header.xyz_units == NIFTI_UNITS_METER    ? 1e3
                             : header.xyz_units == NIFTI_UNITS_MICRON ? 1e-3
                                                                      : 1;
  std::array<TurnedAxis, 3> axes{};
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

/// `stored` has the time points, or components, one after the other. They become channels.
Image turned(const Image& stored, const std::array<TurnedAxis, 3>& axes) {
  const auto& [deep, high, wide] = axes;
  const int64_t channels = stored.format.channels;
  const int64_t value_bytes = size_of(stored.format.type);
  const int64_t voxels = stored.format.values() / channels;
  Image volume({high.extent, wide.extent, channels, stored.format.type, deep.extent});
  uint8_t* to = volume.bytes.data();
  for (int64_t line = 0; line < deep.extent * high.extent; ++line) {
    const int64_t start = deep.start + line / high.extent * deep.stride + high.start +
                          line % high.extent * high.stride + wide.start;
    for (int64_t x = 0; x < wide.extent; ++x) {
      for (int64_t channel = 0; channel < channels; ++channel, to += value_bytes) {
        const int64_t index = channel * voxels + start + x * wide.stride;
        std::memcpy(to, &stored.bytes[index * value_bytes], value_bytes);
      }
    }
  }
  volume.is_measurement = true;
  volume.spacing = {deep.spacing, high.spacing, wide.spacing};
  return volume;
}

Image decode_nifti(std::string_view file, const DecodeOptions& /*options*/) {
  const NiftiHeader header = read_nifti_header(file);
  int64_t channels = 1;
  for (int64_t axis = 4; axis <= header->ndim; ++axis)
    channels = checked_mul(channels, header->dim[axis]);
  header->ny = header->ndim < 2 ? 1 : header->ny;
  header->nz = header->ndim < 3 ? 1 : header->nz;
  const ImageFormat stored{header->ny, header->nx, channels, DType::u8, header->nz};
  Image volume = image_of_values(file.substr(header->iname_offset), value_type_of(*header), stored);
  volume = turned(volume, turned_axes(*header));

  const double slope = header->scl_slope != 0 ? header->scl_slope : 1;
  const double intercept = header->scl_slope != 0 ? header->scl_inter : 0;
  if (slope == 1 && intercept == 0 && volume.format.type != DType::f32) return volume;
  volume = widened(std::move(volume), DType::f32);
  for (int64_t i = 0, count = stored.values(); i < count; ++i) {
    // NaN is how analysis programs mark what lies outside the brain.
    const bool is_missing = std::isnan(volume.value(i));
    if (is_missing) volume.caveat = "set NaN voxels to 0";
    volume.set_value(i, is_missing ? 0 : static_cast<float>(volume.value(i) * slope + intercept));
  }
  require_finite(volume);
  return volume;
}

}  // namespace
}  // namespace convoy

extern "C" convoy::Decoder convoy_nifti_plugin() {
  nifti_set_debug_level(0);
  return convoy::decode_nifti;
}
