#include "packing.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <set>

#include "convoy/base/log.h"
#include "convoy/io/unaligned.h"

namespace convoy {
namespace {

/// What netCDF puts in a cell of reals that was not written, unless `_FillValue` says otherwise.
constexpr float netcdf_default_fill = 9.96921e36F;

/// Once for each array, however often its file is opened.
void warn_of_missing_values(const std::string& name) {
  static std::mutex mutex;
  static std::set<std::string> warned;
  const std::lock_guard lock(mutex);
  if (!warned.insert(name).second) return;
  log_warning("{} has missing values (_FillValue or missing_value), which are read as 0", name);
}

}  // namespace

std::vector<double> numbers_in_attribute(const h5::Array& array, const char* name) {
  const Tree value = array.attribute(name);
  std::vector<double> numbers;
  for (const Tree& item : value.is(Tree::Kind::list) ? value.items() : std::vector{value}) {
    if (item.is(Tree::Kind::integer) || item.is(Tree::Kind::real)) numbers.push_back(item.real());
  }
  return numbers;
}

Packing::Packing(const h5::Array& array, bool keeps_missing)
    : name_(array.place().name()), keeps_missing_(keeps_missing) {
  for (const double scale : numbers_in_attribute(array, "scale_factor")) scale_ = scale;
  for (const double offset : numbers_in_attribute(array, "add_offset")) offset_ = offset;
  for (const char* name : {"_FillValue", "missing_value"}) {
    for (const double value : numbers_in_attribute(array, name)) {
      missing_.push_back(static_cast<float>(value));
    }
  }
  if (missing_.empty() && array.holds_reals() && !array.scales().empty()) {
    missing_.push_back(netcdf_default_fill);
  }
}

bool Packing::is_missing(double stored) const {
  return std::ranges::any_of(missing_, [value = static_cast<float>(stored)](float mark) {
    return value == mark || (std::isnan(value) && std::isnan(mark));
  });
}

double Packing::value_of(double stored) const {
  if (is_missing(stored)) return NAN;
  return is_scaled() ? stored * scale_ + offset_ : stored;
}

double Packing::unpacked(double stored) {
  if (keeps_missing_ || !is_missing(stored)) return value_of(stored);
  if (!has_warned_ && !has_warned_.exchange(true)) warn_of_missing_values(name_);
  return 0;
}

template <class Value>
void Packing::unpack_as(std::byte* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    store_unaligned(values, i, static_cast<Value>(unpacked(load_unaligned<Value>(values, i))));
  }
}

void Packing::unpack(DType type, std::byte* values, int64_t count) {
  if (!changes_values()) return;
  if (type == DType::u8) unpack_as<uint8_t>(values, count);
  if (type == DType::u16) unpack_as<uint16_t>(values, count);
  if (type == DType::f32) unpack_as<float>(values, count);
}

}  // namespace convoy
