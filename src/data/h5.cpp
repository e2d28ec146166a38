#include "h5.h"

#include <hdf5.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <mutex>

#include "convoy/base/error.h"
#include "convoy/base/heap.h"

#if H5_VERSION_GE(1, 12, 1) || (H5_VERSION_GE(1, 10, 7) && H5_VERS_MINOR == 10)
#define CONVOY_HDF5_HAS_LOCKING_PROPERTY
#endif

namespace convoy::h5 {
namespace {

static_assert(std::is_same_v<hid_t, int64_t>, "HDF5 1.10 or later is needed");

constexpr int64_t max_list_length = 1 << 24;
constexpr int64_t max_chunk_cache_bytes = 32 << 20;

using Extents = std::array<hsize_t, H5S_MAX_RANK>;

std::recursive_mutex& start_library() {
  // The library's exit handler crashes on a file whose closing failed, as on a full disk.
  H5dont_atexit();
#ifndef CONVOY_HDF5_HAS_LOCKING_PROPERTY
  setenv("HDF5_USE_FILE_LOCKING", "FALSE", 0);
#endif
  static std::recursive_mutex mutex;
  return mutex;
}

/// Hold this around every use of the library. Even its constants are function calls.
[[nodiscard]] std::unique_lock<std::recursive_mutex> lock_library() {
  static std::recursive_mutex& mutex = start_library();
  std::unique_lock lock(mutex);
  // Thread-safe builds keep this setting per thread.
  thread_local bool silenced = false;
  if (!std::exchange(silenced, true)) H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  return lock;
}

/// The innermost entry of the error stack, which is the cause; the others only repeat "failed".
std::string last_error() {
  std::string cause = "HDF5 gave no reason";
  const auto keep_first = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first, &cause);
  if (cause == "file signature not found") {
    return "it is not an HDF5 file; `convoy convert` makes one from images";
  }
  // A failed system call's reason comes amid a dump of its arguments.
  constexpr std::string_view marker = "error message = '";
  const size_t found = cause.find(marker);
  if (found == std::string::npos) return cat(cause, " (reported by HDF5)");
  const size_t begin = found + marker.size();
  return cause.substr(begin, cause.find('\'', begin) - begin);
}

hid_t native_type(DType type) {
  if (type == DType::u8) return H5T_NATIVE_UINT8;
  if (type == DType::u16) return H5T_NATIVE_UINT16;
  return type == DType::i32 ? H5T_NATIVE_INT32 : H5T_NATIVE_FLOAT;
}

Handle text_type(const Place& place) {
  Handle type = place.own(H5Tcopy(H5T_C_S1));
  place.check(H5Tset_size(type.id(), H5T_VARIABLE));
  place.check(H5Tset_cset(type.id(), H5T_CSET_UTF8));
  return type;
}

Handle make_space(const Place& place, const Shape& shape) {
  if (shape.empty()) return place.own(H5Screate(H5S_SCALAR));
  const std::vector<hsize_t> extents(shape.begin(), shape.end());
  return place.own(H5Screate_simple(static_cast<int>(extents.size()), extents.data(), nullptr));
}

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
#ifdef CONVOY_HDF5_HAS_LOCKING_PROPERTY
  place.check(H5Pset_file_locking(properties.id(), false, true));
#endif
  // The sieve buffer would turn each small read into one of 64 KiB.
  place.check(H5Pset_sieve_buf_size(properties.id(), 0));
  if (place.writing) place.check(H5Pset_fclose_degree(properties.id(), H5F_CLOSE_SEMI));
  return properties;
}

/// Reads a whole attribute or array into a buffer, as the given memory type.
using ReadAll = std::function<void(hid_t, void*)>;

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
    const char* text = padded.data() + i * width;
    texts.push(std::string(text, strnlen(text, width)));
  }
  return texts;
}

template <class Number>
Tree read_numbers(hid_t memory_type, int64_t count, const ReadAll& read) {
  std::vector<Number> numbers(count);
  read(memory_type, numbers.data());
  return Tree::list_of(numbers);
}

Tree read_as_list(const Place& place, const Handle& type, const Handle& space,
                  const ReadAll& read) {
  const int64_t count = place.check(H5Sget_simple_extent_npoints(space.id()));
  if (count == 0) return Tree::list();
  if (count > max_list_length) place.fail(cat("expected a short list, found ", count, " values"));
  switch (H5Tget_class(type.id())) {
    case H5T_STRING:
      return read_texts(place, type.id(), count, read);
    case H5T_INTEGER:
      return read_numbers<int64_t>(H5T_NATIVE_INT64, count, read);
    case H5T_FLOAT:
      return read_numbers<double>(H5T_NATIVE_DOUBLE, count, read);
    default:
      return {};
  }
}

/// Throws unless this HDF5 can undo each of an array's filters. Returns their number.
int64_t check_filters(const Place& place, const Handle& creation) {
  const int64_t count = place.check(H5Pget_nfilters(creation.id()));
  for (unsigned i = 0; i < count; ++i) {
    std::array<char, 64> name{};
    const H5Z_filter_t filter = H5Pget_filter2(creation.id(), i, nullptr, nullptr, nullptr,
                                               name.size() - 1, name.data(), nullptr);
    if (H5Zfilter_avail(filter) > 0) continue;
    place.fail(cat("it is compressed with '", name.data(), "' (filter ", filter,
                   "), which this HDF5 lacks; write it with gzip or without compression"));
  }
  return count;
}

/// Plain chunks of whole rows are read in place, since a cache would fetch rows that nobody asked
/// for. Any other chunk must be read whole, so there is room for all that one row touches.
int64_t chunk_cache_bytes(const Place& place, const Handle& dataset) {
  const Handle creation = place.own(H5Dget_create_plist(dataset.id()));
  if (H5Pget_layout(creation.id()) != H5D_CHUNKED) return 0;
  Extents chunk{};
  Extents whole{};
  const int64_t rank = place.check(H5Pget_chunk(creation.id(), H5S_MAX_RANK, chunk.data()));
  const Handle space = place.own(H5Dget_space(dataset.id()));
  place.check(H5Sget_simple_extent_dims(space.id(), whole.data(), nullptr));
  const bool whole_rows = std::equal(&chunk[1], chunk.data() + rank, &whole[1]);
  return check_filters(place, creation) == 0 && whole_rows ? 0 : max_chunk_cache_bytes;
}

}  // namespace

Handle::~Handle() {
  if (id_ < 0) return;
  const auto lock = lock_library();
  H5Idec_ref(id_);
}

int64_t Place::check(int64_t result) const {
  if (result < 0) fail(last_error());
  return result;
}

void Place::fail(const std::string& cause) const {
  if (writing) {
    throw Error(cat("cannot write ", file, ": ", cause, "; check the free space and quota"));
  }
  throw InputError(cat("cannot read ", path, path.empty() ? "" : " in ", file, ": ", cause));
}

Place Place::child(const std::string& name) const {
  return {file, name.starts_with('/') ? name : cat(path, '/', name), writing};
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

void Object::set_attribute(const std::string& name, const Tree& value) {
  const auto lock = lock_library();
  if (place_.check(H5Aexists(handle_.id(), name.c_str())) > 0) {
    place_.check(H5Adelete(handle_.id(), name.c_str()));
  }
  const auto write = [&](hid_t type, const Shape& shape, const void* data) {
    const Handle space = make_space(place_, shape);
    const Handle attribute = place_.own(
        H5Acreate2(handle_.id(), name.c_str(), type, space.id(), H5P_DEFAULT, H5P_DEFAULT));
    place_.check(H5Awrite(attribute.id(), type, data));
  };
  if (value.is(Tree::Kind::text)) {
    const char* text = value.text().c_str();
    write(text_type(place_).id(), {}, &text);
  } else if (value.is(Tree::Kind::list)) {
    std::vector<double> reals;
    for (const Tree& item : value.items()) reals.push_back(item.real());
    write(H5T_NATIVE_DOUBLE, {std::ssize(reals)}, reals.data());
  } else {
    const int64_t integer = value.integer();
    write(H5T_NATIVE_INT64, {}, &integer);
  }
}

Array::Array(Handle handle, Place place) : Object(std::move(handle), std::move(place)) {
  const auto lock = lock_library();
  const Handle space = place_.own(H5Dget_space(handle_.id()));
  Extents extents{};
  const int64_t rank = place_.check(H5Sget_simple_extent_dims(space.id(), extents.data(), nullptr));
  shape_.assign(extents.begin(), extents.begin() + rank);
  if (std::ranges::any_of(shape_, [](int64_t extent) { return extent < 0; })) {
    place_.fail("its shape is damaged");
  }
}

bool Array::holds_numbers() const {
  const auto lock = lock_library();
  const H5T_class_t kind = H5Tget_class(place_.own(H5Dget_type(handle_.id())).id());
  return kind == H5T_INTEGER || kind == H5T_FLOAT || kind == H5T_ENUM;  // h5py's bool is an enum.
}

bool Array::holds(DType type) const {
  const auto lock = lock_library();
  const Handle stored = place_.own(H5Dget_type(handle_.id()));
  const hid_t wanted = native_type(type);
  if (H5Tget_class(stored.id()) != H5Tget_class(wanted)) return false;
  if (H5Tget_size(stored.id()) != H5Tget_size(wanted)) return false;
  return type == DType::f32 || H5Tget_sign(stored.id()) == H5Tget_sign(wanted);
}

int64_t Array::stored_bytes(bool of_one_chunk) const {
  const auto lock = lock_library();
  const auto width = static_cast<int64_t>(H5Tget_size(place_.own(H5Dget_type(handle_.id())).id()));
  if (!of_one_chunk) return checked_mul(element_count(shape_), width);
  const Handle creation = place_.own(H5Dget_create_plist(handle_.id()));
  if (H5Pget_layout(creation.id()) != H5D_CHUNKED) return 0;
  Extents extents{};
  const int64_t rank = place_.check(H5Pget_chunk(creation.id(), H5S_MAX_RANK, extents.data()));
  return checked_mul(element_count(Shape(extents.begin(), extents.begin() + rank)), width);
}

int64_t Array::cache_bytes() const {
  const auto lock = lock_library();
  return chunk_cache_bytes(place_, handle_);
}

int64_t Array::reading_bytes() const {
  constexpr int64_t conversion_bytes = 1 << 20;
  constexpr int64_t index_bytes_per_chunk = 512;
  constexpr int64_t most_index_bytes = 24 << 20;
  const int64_t whole = stored_bytes(false);
  const int64_t chunk = stored_bytes(true);
  const int64_t converting = std::min(whole, conversion_bytes);
  if (chunk == 0) return converting;
  const int64_t chunks = ceil_div(whole, chunk);
  const int64_t cached = std::min(cache_bytes() / chunk, chunks) * chunk;
  const int64_t holes = cached > 0 && chunk < largest_heap_block_bytes ? cached / 2 + chunk : 0;
  return converting + std::min(chunks * index_bytes_per_chunk, most_index_bytes) + cached + holes;
}

int64_t Array::decoding_bytes() const {
  return cache_bytes() > 0 ? 2 * stored_bytes(true) : 0;  // a filter's input and its output
}

std::pair<Handle, Handle> Array::select(Range rows) const {
  Handle stored = place_.own(H5Dget_space(handle_.id()));
  if (shape_.empty()) return {place_.own(H5Screate(H5S_SCALAR)), std::move(stored)};
  ensure(0 <= rows.begin && rows.end <= shape_[0], "the rows lie inside the array");
  const Extents start{static_cast<hsize_t>(rows.begin)};
  Extents count{};
  std::ranges::copy(shape_, count.begin());
  count[0] = rows.size();
  place_.check(H5Sselect_hyperslab(stored.id(), H5S_SELECT_SET, start.data(), nullptr, count.data(),
                                   nullptr));
  // With another rank in memory, HDF5 would map chunks element by element.
  const auto rank = static_cast<int>(shape_.size());
  return {place_.own(H5Screate_simple(rank, count.data(), nullptr)), std::move(stored)};
}

void Array::read(Range rows, DType type, void* values) const {
  const auto lock = lock_library();
  const auto [memory, stored] = select(rows);
  place_.check(
      H5Dread(handle_.id(), native_type(type), memory.id(), stored.id(), H5P_DEFAULT, values));
}

void Array::read(Range rows, double* values) const {
  const auto lock = lock_library();
  const auto [memory, stored] = select(rows);
  place_.check(
      H5Dread(handle_.id(), H5T_NATIVE_DOUBLE, memory.id(), stored.id(), H5P_DEFAULT, values));
}

Tree Array::read_list() const {
  const auto lock = lock_library();
  const Handle type = place_.own(H5Dget_type(handle_.id()));
  const Handle space = place_.own(H5Dget_space(handle_.id()));
  return read_as_list(place_, type, space, [&](hid_t memory_type, void* buffer) {
    place_.check(H5Dread(handle_.id(), memory_type, H5S_ALL, H5S_ALL, H5P_DEFAULT, buffer));
  });
}

void Array::write(Range rows, DType type, const void* values) {
  const auto lock = lock_library();
  const auto [memory, stored] = select(rows);
  place_.check(
      H5Dwrite(handle_.id(), native_type(type), memory.id(), stored.id(), H5P_DEFAULT, values));
}

Kind Group::kind_of(const std::string& name) const {
  const auto lock = lock_library();
  const size_t slash = name.rfind('/');
  const bool nested = slash != std::string::npos && slash > 0;
  if (nested && kind_of(name.substr(0, slash)) != Kind::group) return Kind::missing;
  const Place place = place_.child(name);
  if (place.check(H5Lexists(handle_.id(), name.c_str(), H5P_DEFAULT)) == 0) return Kind::missing;
  const Handle object = place.own(H5Oopen(handle_.id(), name.c_str(), H5P_DEFAULT));
  const H5I_type_t type = H5Iget_type(object.id());
  if (type == H5I_GROUP) return Kind::group;
  return type == H5I_DATASET ? Kind::array : Kind::missing;
}

std::vector<std::string> Group::children() const {
  const auto lock = lock_library();
  std::vector<std::string> names;
  const auto collect = [](hid_t, const char* name, const H5L_info_t*, void* list) -> herr_t {
    static_cast<std::vector<std::string>*>(list)->emplace_back(name);
    return 0;
  };
  place_.check(H5Literate(handle_.id(), H5_INDEX_NAME, H5_ITER_INC, nullptr, collect, &names));
  return names;
}

Group Group::group(const std::string& name) const {
  const auto lock = lock_library();
  const Place place = place_.child(name);
  return {place.own(H5Gopen2(handle_.id(), name.c_str(), H5P_DEFAULT)), place};
}

Array Group::array(const std::string& name) const {
  const auto lock = lock_library();
  const Place place = place_.child(name);
  if (kind_of(name) != Kind::array) place.fail("there is no such array; `h5ls -r` lists them");
  // The cache is fixed by the first open, so a look at the chunks needs an open of its own.
  const int64_t cache_bytes =
      chunk_cache_bytes(place, place.own(H5Dopen2(handle_.id(), name.c_str(), H5P_DEFAULT)));
  const Handle access = place.own(H5Pcreate(H5P_DATASET_ACCESS));
  constexpr size_t hash_buckets = 10007;
  // At a weight of 1, HDF5 never evicts a chunk that was read in part, and outgrows the size.
  place.check(H5Pset_chunk_cache(access.id(), hash_buckets, cache_bytes, 0.75));
  return {place.own(H5Dopen2(handle_.id(), name.c_str(), access.id())), place};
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

Handle Group::make_dataset(const std::string& name, const Shape& shape, int64_t type) {
  make_parents(name);
  const Handle space = make_space(place_, shape);
  const Handle link = utf8_link_properties(place_);
  const Handle creation = timeless_properties(place_, H5P_DATASET_CREATE);
  return place_.own(H5Dcreate2(handle_.id(), name.c_str(), type, space.id(), link.id(),
                               creation.id(), H5P_DEFAULT));
}

Array Group::make_array(const std::string& name, const Shape& shape, DType type) {
  const auto lock = lock_library();
  return {make_dataset(name, shape, native_type(type)), place_.child(name)};
}

void Group::make_text_array(const std::string& name, const std::vector<std::string>& texts) {
  const auto lock = lock_library();
  const Handle type = text_type(place_);
  const Handle dataset = make_dataset(name, {std::ssize(texts)}, type.id());
  std::vector<const char*> pointers;
  pointers.reserve(texts.size());
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  place_.check(H5Dwrite(dataset.id(), type.id(), H5S_ALL, H5S_ALL, H5P_DEFAULT, pointers.data()));
}

File File::open(const Path& path) {
  const auto lock = lock_library();
  const Place place{path, "", false};
  const Handle access = file_access_properties(place);
  return {place.own(H5Fopen(path.c_str(), H5F_ACC_RDONLY, access.id())), place};
}

File File::create(const Path& path, const Path& shown_as) {
  const auto lock = lock_library();
  const Place place{shown_as, "", true};
  const Handle creation = timeless_properties(place, H5P_FILE_CREATE);
  const Handle access = file_access_properties(place);
  return {place.own(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, creation.id(), access.id())), place};
}

void File::close() {
  const auto lock = lock_library();
  // Released first: after a failed close, the identifier must never be used again.
  place_.check(H5Fclose(handle_.release()));
}

std::string version() {
  const auto lock = lock_library();
  unsigned major = 0;
  unsigned minor = 0;
  unsigned release = 0;
  H5get_libversion(&major, &minor, &release);
  return cat(major, '.', minor, '.', release);
}

}  // namespace convoy::h5
