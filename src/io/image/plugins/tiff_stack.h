// What a TIFF's description says about its pages: which slice, time point and channel each one is.
// Failures throw InputError with only the cause.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace convoy {

/// Numbers along the slices, the time points and the channels: the axes Z, T and C.
using StackIndex = std::array<int64_t, 3>;
constexpr std::string_view stack_axes = "ZTC";

struct TiffSummary {
  std::string description;  ///< The first page's.
  int64_t pages = 0;
  int64_t samples = 0;      ///< Of a pixel of the first page.
  int64_t page_values = 0;  ///< Of the first page.
};

struct TiffStack {
  StackIndex sizes{1, 1, 1};
  std::map<int64_t, StackIndex> places;  ///< By page. They fill `sizes`, each place once.
  std::array<double, 3> spacing{};       ///< A voxel's depth, height and width; 0 where unknown.
  const char* caveat = nullptr;
};

/// Each gives nothing for a description that is not of its kind, or that leaves the pages as they
/// are: one slice after the other.
std::optional<TiffStack> ome_stack(const TiffSummary& file);
std::optional<TiffStack> imagej_stack(const TiffSummary& file);
std::optional<TiffStack> tifffile_stack(const TiffSummary& file);

/// A line "key=value" of what ImageJ writes about a stack; else 0.
double imagej_number(const std::string& description, const std::string& key);

/// The place of a stack's `plane`th plane. `order` has the three axes' letters, the fastest first.
StackIndex place_of_plane(int64_t plane, const StackIndex& sizes, std::string_view order);

/// Throws unless `order` has each of the three axes' letters once.
void check_axis_order(std::string_view order);

}  // namespace convoy
