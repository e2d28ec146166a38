// Groups and files.
#include <algorithm>
#include <fstream>

#include "convoy/base/input_limits.h"
#include "convoy/io/hdf5/chunks.h"
#include "library.h"
#include "references.h"

namespace convoy::h5 {
namespace {

Handle timeless_properties(const Place& place, hid_t property_class) {
  Handle properties = place.own(H5Pcreate(property_class));
  place.check(H5Pset_obj_track_times(properties.id(), false));
  return properties;
}

Handle utf8_link_properties(const Place& place) {
  Handle properties = place.own(H5Pcreate(H5P_LINK_CREATE));
  place.check(H5Pset_char_encoding(properties.id(), H5T_CSET_UTF8));
  return properties;
}

Handle file_access_properties(const Place& place) {
  Handle properties = place.own(H5Pcreate(H5P_FILE_ACCESS));
  place.check(H5Pset_fapl_sec2(properties.id()));  // whose handle is a file descriptor
#ifdef CONVOY_HDF5_HAS_LOCKING_PROPERTY
  place.check(H5Pset_file_locking(properties.id(), false, true));
#endif
  // The sieve buffer would turn each small read into one of 64 KiB.
  place.check(H5Pset_sieve_buf_size(properties.id(), 0));
  if (place.writing) place.check(H5Pset_fclose_degree(properties.id(), H5F_CLOSE_SEMI));
  return properties;
}

bool is_too_deep(std::string_view path) {
  return std::ranges::count(path, '/') > input_limit::hdf5_group_depth;
}

/// Adds a link's name to a list, and stops the walk at one that is too deep.
herr_t collect_name(hid_t /*group*/, const char* name, const H5L_info_t* /*info*/, void* list) {
  static_cast<std::vector<std::string>*>(list)->emplace_back(name);
  return is_too_deep(name) ? 1 : 0;
}

[[noreturn]] void refuse_depth(const Place& place) {
  place.fail("its groups nest more than {} deep", input_limit::hdf5_group_depth);
}

}  // namespace

Kind Group::kind_of(const std::string& name) const {
  const auto lock = lock_library();
  if (is_too_deep(name)) refuse_depth(place_);
  const size_t slash = name.rfind('/');
  const bool nested = slash != std::string::npos && slash > 0;
  if (nested && kind_of(name.substr(0, slash)) != Kind::group) return Kind::missing;
  const Place place = place_.child(name);
  const LinkGuard links(place, H5P_LINK_ACCESS);
  if (links.check(H5Lexists(handle_.id(), name.c_str(), links.id())) == 0) return Kind::missing;
  const Handle object = links.own(H5Oopen(handle_.id(), name.c_str(), links.id()));
  const H5I_type_t type = H5Iget_type(object.id());
  if (type == H5I_GROUP) return Kind::group;
  return type == H5I_DATASET ? Kind::array : Kind::missing;
}

std::vector<std::string> Group::children() const {
  const auto lock = lock_library();
  std::vector<std::string> names;
  place_.check(H5Literate(handle_.id(), H5_INDEX_NAME, H5_ITER_INC, nullptr, collect_name, &names));
  return names;
}

std::vector<std::string> Group::descendants() const {
  const auto lock = lock_library();
  std::vector<std::string> names;
  if (place_.check(H5Lvisit(handle_.id(), H5_INDEX_NAME, H5_ITER_INC, collect_name, &names)) > 0) {
    refuse_depth(place_);
  }
  return names;
}

Group Group::group(const std::string& name) const {
  const auto lock = lock_library();
  const Place place = place_.child(name);
  const LinkGuard links(place, H5P_GROUP_ACCESS);
  return {links.own(H5Gopen2(handle_.id(), name.c_str(), links.id())), place};
}

Array Group::array(const std::string& name) const {
  const auto lock = lock_library();
  const Place place = place_.child(name);
  if (kind_of(name) != Kind::array) place.fail("there is no such array; `h5ls -r` lists them");
  const LinkGuard access(place, H5P_DATASET_ACCESS);
  const auto open = [&] {
    return Array(access.own(H5Dopen2(handle_.id(), name.c_str(), access.id())), place);
  };
  // The cache is fixed by the first open, so a look at the chunks needs an open of its own.
  const int64_t cache_bytes = chunk_cache_bytes(open());
  constexpr size_t hash_buckets = 10007;
  // At a weight of 1, HDF5 never evicts a chunk that was read in part, and outgrows the size.
  place.check(H5Pset_chunk_cache(access.id(), hash_buckets, cache_bytes, 0.75));
  return open();
}

void Group::make_parents(const std::string& name) {
  const size_t slash = name.rfind('/');
  if (slash == std::string::npos || slash == 0) return;
  const std::string parent = name.substr(0, slash);
  if (kind_of(parent) == Kind::missing) make_group(parent);
}

Group Group::make_group(const std::string& name) {
  const auto lock = lock_library();
  make_parents(name);
  const Handle link = utf8_link_properties(place_);
  const Handle creation = timeless_properties(place_, H5P_GROUP_CREATE);
  return {place_.own(H5Gcreate2(handle_.id(), name.c_str(), link.id(), creation.id(), H5P_DEFAULT)),
          place_.child(name)};
}

Handle Group::make_dataset(const std::string& name, const Shape& shape, int64_t type,
                           int64_t deflated_rows) {
  make_parents(name);
  const Handle space = make_space(place_, shape);
  const Handle link = utf8_link_properties(place_);
  const Handle creation = timeless_properties(place_, H5P_DATASET_CREATE);
  if (deflated_rows > 0) {
    Extents chunk{};
    std::ranges::copy(shape, chunk.begin());
    chunk[0] = deflated_rows;
    place_.check(H5Pset_chunk(creation.id(), static_cast<int>(shape.size()), chunk.data()));
    place_.check(H5Pset_deflate(creation.id(), deflate_level));
  }
  return place_.own(H5Dcreate2(handle_.id(), name.c_str(), type, space.id(), link.id(),
                               creation.id(), H5P_DEFAULT));
}

Array Group::make_array(const std::string& name, const Shape& shape, DType type,
                        int64_t deflated_rows) {
  const auto lock = lock_library();
  return {make_dataset(name, shape, native_type(type), deflated_rows), place_.child(name)};
}

void Group::make_text_array(const std::string& name, std::span<const std::string> texts,
                            int64_t columns) {
  const auto lock = lock_library();
  const Handle type = text_type(place_);
  const int64_t count = std::ssize(texts);
  const Handle dataset = make_dataset(
      name, columns > 0 ? Shape{count / columns, columns} : Shape{count}, type.id(), 0);
  const std::vector<const char*> pointers =
      transformed(texts, [](const std::string& text) { return text.c_str(); });
  place_.check(H5Dwrite(dataset.id(), type.id(), H5S_ALL, H5S_ALL, H5P_DEFAULT, pointers.data()));
}

std::string fix_for_older_format(std::string_view start) {
  if (start.starts_with("CDF\1") || start.starts_with("CDF\2") || start.starts_with("CDF\5")) {
    return "it is in the netCDF-3 format, and only netCDF-4 can be read; rewrite it with `nccopy -k"
           " nc4 OLD.nc NEW.nc`";
  }
  if (start.starts_with("\x0e\x03\x13\x01"))
    return "it is in the HDF4 format; rewrite it with h4toh5";
  return start.starts_with("MATLAB 5") ? "it is in MATLAB's older format; save it with -v7.3" : "";
}

File File::open(const Path& path, Reach reach) {
  const auto lock = lock_library();
  const Place place{path, "", false, reach};
  std::error_code absent;
  if (std::filesystem::is_other(path, absent))
    place.fail("it is not a regular file");  // A pipe blocks.
  const Handle access = file_access_properties(place);
  const hid_t file = H5Fopen(path.c_str(), H5F_ACC_RDONLY, access.id());
  if (file < 0) {
    std::array<char, 16> start{};
    std::ifstream(path, std::ios::binary).read(start.data(), start.size());
    const std::string fix = fix_for_older_format({start.data(), start.size()});
    if (!fix.empty()) place.fail(fix);
  }
  return {place.own(file), place};
}

int64_t File::bytes() const {
  const auto lock = lock_library();
  hsize_t size = 0;
  place_.check(H5Fget_filesize(handle_.id(), &size));
  return static_cast<int64_t>(size);
}

File File::create(const Path& path, const Path& shown_as, bool checksummed) {
  const auto lock = lock_library();
  const Place place{shown_as, "", true};
  const Handle creation = timeless_properties(place, H5P_FILE_CREATE);
  const Handle access = file_access_properties(place);
  constexpr H5F_libver_t format = H5F_LIBVER_V18;
  if (checksummed) place.check(H5Pset_libver_bounds(access.id(), format, format));
  return {place.own(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, creation.id(), access.id())), place};
}

void File::close() {
  const auto lock = lock_library();
  // Released first: after a failed close, the identifier must never be used again.
  place_.check(H5Fclose(handle_.release()));
}

}  // namespace convoy::h5
