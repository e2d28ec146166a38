// Values of any type, which pass from one array to another without conversion.
#include "library.h"

namespace convoy::h5 {
namespace {

/// Whether values of the type refer to something outside themselves.
bool has_pointers(const Place& place, const Handle& type) {
  const H5T_class_t kind = H5Tget_class(type.id());
  if (kind == H5T_ARRAY) return has_pointers(place, place.own(H5Tget_super(type.id())));
  for (int member = 0; kind == H5T_COMPOUND && member < H5Tget_nmembers(type.id()); ++member) {
    if (has_pointers(place, place.own(H5Tget_member_type(type.id(), member)))) return true;
  }
  return kind == H5T_VLEN || kind == H5T_REFERENCE || H5Tis_variable_str(type.id()) > 0;
}

std::string serialised(const Place& place, const Handle& type) {
  size_t bytes = 0;
  place.check(H5Tencode(type.id(), nullptr, &bytes));
  std::string text(bytes, '\0');
  place.check(H5Tencode(type.id(), text.data(), &bytes));
  return text;
}

Handle real_type(const Place& place, int64_t bytes) {
  Handle type = place.own(H5Tcopy(bytes == 8 ? H5T_IEEE_F64LE : H5T_IEEE_F32LE));
  if (bytes > 2) return type;
  // IEEE 754's binary16, which older versions of the library do not name.
  place.check(H5Tset_fields(type.id(), 15, 10, 5, 0, 10));
  place.check(H5Tset_size(type.id(), 2));
  place.check(H5Tset_ebias(type.id(), 15));
  return type;
}

Handle integer_type(const Place& place, bool is_signed, int64_t bytes) {
  Handle type = place.own(H5Tcopy(is_signed ? H5T_STD_I64LE : H5T_STD_U64LE));
  place.check(H5Tset_size(type.id(), bytes));
  return type;
}

}  // namespace

std::string Array::serialised_type() const {
  const auto lock = lock_library();
  const Handle type = stored_type();
  if (has_pointers(place_, type)) return "";
  return serialised(place_, place_.own(H5Tcopy(type.id())));
}

void Array::read_raw(Range rows, void* values, size_t axis) const {
  const auto lock = lock_library();
  read_through_library(rows, stored_type().id(), values, axis);
}

void Array::write_raw(Range rows, const void* values) {
  const auto lock = lock_library();
  const Handle type = stored_type();
  const auto [memory, stored] = select(rows, 0);
  place_.check(H5Dwrite(handle_.id(), type.id(), memory.id(), stored.id(), H5P_DEFAULT, values));
}

Array Group::make_raw_array(const std::string& name, const Shape& shape, const std::string& type) {
  const auto lock = lock_library();
  const Handle decoded = type.empty() ? text_type(place_) : place_.own(H5Tdecode(type.data()));
  return {make_dataset(name, shape, decoded.id(), false), place_.child(name)};
}

std::string array_type(char kind, int64_t bytes, bool is_big_endian) {
  const auto lock = lock_library();
  const Place place;
  const Handle type =
      kind == 'f' ? real_type(place, bytes) : integer_type(place, kind == 'i', bytes);
  place.check(H5Tset_order(type.id(), is_big_endian ? H5T_ORDER_BE : H5T_ORDER_LE));
  return serialised(place, type);
}

}  // namespace convoy::h5
