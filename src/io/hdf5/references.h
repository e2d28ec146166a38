// What one HDF5 file may read of others. An external link or a virtual array may lead to a file in
// the same folder or below it, and nowhere else, since a dataset from a stranger could otherwise
// have any of the user's files trained on and published.
#pragma once

#include <exception>

#include "library.h"

namespace convoy::h5 {

/// Access properties under which HDF5 follows only such links. The library must be locked.
class LinkGuard {
 public:
  /// `property_class` is that of links, groups or datasets. `place` must outlive it.
  LinkGuard(const Place& place, hid_t property_class);
  LinkGuard(const LinkGuard&) = delete;
  LinkGuard& operator=(const LinkGuard&) = delete;

  hid_t id() const { return properties_.id(); }

  /// As in Place, for the result of a call with these properties.
  int64_t check(int64_t result) const;
  Handle own(int64_t id) const { return Handle(check(id)); }

 private:
  static herr_t on_link(const char* file, const char* group, const char* target_file,
                        const char* target, unsigned* flags, hid_t access, void* guard);

  const Place& place_;
  Handle properties_;
  std::exception_ptr refusal_;
};

/// Of the file that holds the object, which a link may make another than `place.file`.
Path file_name_of(const Place& place, const Handle& object);

/// Throws unless all of an array's values lie where they may. It must come before any other use.
void check_value_sources(const Place& place, const Handle& dataset, const Handle& creation);

}  // namespace convoy::h5
