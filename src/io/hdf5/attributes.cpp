// Attributes, and other short lists of text or numbers.
#include <cstring>
#include <memory>

#include "convoy/base/input_limits.h"
#include "convoy/base/units.h"
#include "library.h"

namespace convoy::h5 {
namespace {

Tree read_texts(const Place& place, hid_t type, int64_t count, const ReadAll& read) {
  Tree texts = Tree::list();
  if (place.check(H5Tis_variable_str(type)) > 0) {
    std::vector<char*> pointers(count);
    read(type, pointers.data());
    for (char* text : pointers) {
      texts.push(text == nullptr ? "" : text);
      H5free_memory(text);
    }
    return texts;
  }
  const auto width = static_cast<int64_t>(H5Tget_size(type));
  std::vector<char> padded(checked_mul(count, width));
  read(type, padded.data());
  for (int64_t i = 0; i < count; ++i) {
    const char* start = padded.data() + i * width;
    std::string text(start, strnlen(start, width));
    if (H5Tget_strpad(type) == H5T_STR_SPACEPAD) text.erase(text.find_last_not_of(' ') + 1);
    texts.push(text);
  }
  return texts;
}

template <class Number>
Tree read_numbers(hid_t memory_type, int64_t count, const ReadAll& read) {
  std::vector<Number> numbers(count);
  read(memory_type, numbers.data());
  return Tree::list_of(numbers);
}

/// Where references lead; empty for a null one.
std::vector<std::string> paths_of(const Place& place, hid_t owner,
                                  const std::vector<hobj_ref_t>& references) {
  return transformed(references, [&](const hobj_ref_t& reference) {
    std::array<char, 1024> path{};
    if (reference != 0) {
      place.check(H5Rget_name(owner, H5R_OBJECT, &reference, path.data(), path.size()));
    }
    return std::string(path.data());
  });
}

Tree read_references(const Place& place, hid_t owner, int64_t count, const ReadAll& read) {
  std::vector<hobj_ref_t> references(count);
  read(H5T_STD_REF_OBJ, references.data());
  return Tree::list_of(paths_of(place, owner, references));
}

/// h5py's bool is an enum of one byte.
Tree read_flags(hid_t type, int64_t count, const ReadAll& read) {
  if (H5Tget_size(type) != 1) return {};
  return read_numbers<int8_t>(type, count, read);
}

}  // namespace

Tree read_as_list(const Place& place, const Handle& type, const Handle& space,
                  const ReadAll& read) {
  const int64_t count = place.check(H5Sget_simple_extent_npoints(space.id()));
  if (count == 0) return Tree::list();
  if (count > input_limit::hdf5_list_values) {
    place.fail("it has {} values, over the limit of {} for a list", count,
               input_limit::hdf5_list_values);
  }
  if (std::cmp_greater(H5Tget_size(type.id()), input_limit::hdf5_list_bytes / count)) {
    place.fail("it is over the limit of {} for a list; store its texts with variable length",
               format_bytes(input_limit::hdf5_list_bytes));
  }
  switch (H5Tget_class(type.id())) {
    case H5T_STRING:
      return read_texts(place, type.id(), count, read);
    case H5T_INTEGER:
      return read_numbers<int64_t>(H5T_NATIVE_INT64, count, read);
    case H5T_FLOAT:
      return read_numbers<double>(H5T_NATIVE_DOUBLE, count, read);
    case H5T_ENUM:
      return read_flags(type.id(), count, read);
    default:
      return {};
  }
}

Tree Object::attribute(const std::string& name) const {
  const auto lock = lock_library();
  if (place_.check(H5Aexists(handle_.id(), name.c_str())) == 0) return {};
  const Handle attribute = place_.own(H5Aopen(handle_.id(), name.c_str(), H5P_DEFAULT));
  const Handle type = place_.own(H5Aget_type(attribute.id()));
  const Handle space = place_.own(H5Aget_space(attribute.id()));
  Tree values = read_as_list(place_, type, space, [&](hid_t memory_type, void* buffer) {
    place_.check(H5Aread(attribute.id(), memory_type, buffer));
  });
  const bool scalar = H5Sget_simple_extent_type(space.id()) == H5S_SCALAR;
  return scalar && values.is(Tree::Kind::list) ? values.items().front() : values;
}

std::string Object::text_attribute(const std::string& name) const {
  const Tree value = attribute(name);
  return value.is(Tree::Kind::text) ? value.text() : "";
}

Tree Object::attribute_columns(const std::string& name) const {
  const auto lock = lock_library();
  if (place_.check(H5Aexists(handle_.id(), name.c_str())) == 0) return {};
  const Handle attribute = place_.own(H5Aopen(handle_.id(), name.c_str(), H5P_DEFAULT));
  const Handle type = place_.own(H5Aget_type(attribute.id()));
  if (H5Tget_class(type.id()) != H5T_COMPOUND) return {};
  const Handle space = place_.own(H5Aget_space(attribute.id()));
  const int64_t rows = place_.check(H5Sget_simple_extent_npoints(space.id()));
  Tree columns = Tree::table();
  for (int member = 0; member < H5Tget_nmembers(type.id()); ++member) {
    const std::unique_ptr<char, herr_t (*)(void*)> column(H5Tget_member_name(type.id(), member),
                                                          H5free_memory);
    const Handle stored = place_.own(H5Tget_member_type(type.id(), member));
    const auto read = [&](hid_t memory_type, void* buffer) {
      const Handle record = place_.own(H5Tcreate(H5T_COMPOUND, H5Tget_size(memory_type)));
      place_.check(H5Tinsert(record.id(), column.get(), 0, memory_type));
      place_.check(H5Aread(attribute.id(), record.id(), buffer));
    };
    columns.set(column.get(), H5Tget_class(stored.id()) == H5T_REFERENCE
                                  ? read_references(place_, handle_.id(), rows, read)
                                  : read_as_list(place_, stored, space, read));
  }
  return columns;
}

std::vector<std::string> Array::scales() const {
  const auto lock = lock_library();
  constexpr const char* name = "DIMENSION_LIST";  // For each axis, a list of references.
  if (place_.check(H5Aexists(handle_.id(), name)) == 0) return {};
  const Handle attribute = place_.own(H5Aopen(handle_.id(), name, H5P_DEFAULT));
  const Handle space = place_.own(H5Aget_space(attribute.id()));
  const Handle type = place_.own(H5Tvlen_create(H5T_STD_REF_OBJ));
  std::vector<hvl_t> axes(place_.check(H5Sget_simple_extent_npoints(space.id())));
  if (axes.empty()) return {};
  place_.check(H5Aread(attribute.id(), type.id(), axes.data()));
  const auto* first = static_cast<const hobj_ref_t*>(axes[0].p);
  const std::vector<hobj_ref_t> references(first, first + axes[0].len);
  for (const hvl_t& axis : axes) H5free_memory(axis.p);
  return paths_of(place_, handle_.id(), references);
}

void Object::write_attribute(const std::string& name, int64_t type, const Shape& shape,
                             const void* values) {
  if (place_.check(H5Aexists(handle_.id(), name.c_str())) > 0) {
    place_.check(H5Adelete(handle_.id(), name.c_str()));
  }
  const Handle space = make_space(place_, shape);
  const Handle attribute = place_.own(
      H5Acreate2(handle_.id(), name.c_str(), type, space.id(), H5P_DEFAULT, H5P_DEFAULT));
  place_.check(H5Awrite(attribute.id(), type, values));
}

void Object::set_attribute(const std::string& name, const Tree& value) {
  const auto lock = lock_library();
  if (value.is(Tree::Kind::text)) {
    const char* text = value.text().c_str();
    write_attribute(name, text_type(place_).id(), {}, &text);
  } else if (value.is(Tree::Kind::list)) {
    const std::vector<double> reals = transformed(value.items(), &Tree::real);
    write_attribute(name, H5T_NATIVE_DOUBLE, {std::ssize(reals)}, reals.data());
  } else {
    const int64_t integer = value.integer();
    write_attribute(name, H5T_NATIVE_INT64, {}, &integer);
  }
}

void Object::set_fixed_length_attribute(const std::string& name, const std::string& text) {
  const auto lock = lock_library();
  const Handle type = text_type(place_, text.size() + 1);
  write_attribute(name, type.id(), {}, text.c_str());
}

}  // namespace convoy::h5
