// What the files in this folder share. No other file sees HDF5's own header.
#pragma once

#include <hdf5.h>

#include <array>
#include <functional>
#include <mutex>

#include "convoy/base/error.h"
#include "convoy/io/hdf5/h5.h"

#if H5_VERSION_GE(1, 12, 1) || (H5_VERSION_GE(1, 10, 7) && H5_VERS_MINOR == 10)
#define CONVOY_HDF5_HAS_LOCKING_PROPERTY
#endif

namespace convoy::h5 {

static_assert(H5_VERSION_GE(1, 10, 5), "HDF5 1.10.5 or later is needed");

using Extents = std::array<hsize_t, H5S_MAX_RANK>;

/// Hold this around every use of the library. Even its constants are function calls.
[[nodiscard]] std::unique_lock<std::recursive_mutex> lock_library();

hid_t native_type(DType type);
Handle text_type(const Place& place, size_t bytes = H5T_VARIABLE);
Handle make_space(const Place& place, const Shape& shape);

/// Of the file that holds the object, which a link may make another than the one that was opened.
int descriptor_of(const Place& place, const Handle& object);

/// Reads a whole attribute or array into a buffer, as the given memory type.
using ReadAll = std::function<void(hid_t, void*)>;

/// A flat list of text or numbers; null for any other type.
Tree read_as_list(const Place& place, const Handle& type, const Handle& space, const ReadAll& read);

}  // namespace convoy::h5
