// Tells whether an HDF5 program has written to a file since convoy did.
#include <sys/stat.h>
#include <unistd.h>

#include "convoy/base/retry.h"
#include "library.h"

namespace convoy::h5 {
namespace {

constexpr std::string_view seal_mark = "\nunchanged since convoy convert\n";

bool ends_with_seal(int descriptor) {
  struct stat status {};
  std::array<char, seal_mark.size()> end{};
  return fstat(descriptor, &status) == 0 &&
         pread(descriptor, end.data(), end.size(), status.st_size - std::ssize(end)) > 0 &&
         std::string_view(end.data(), end.size()) == seal_mark;
}

}  // namespace

void seal(const Path& file, const Path& shown_as) {
  try {
    append_file(file, seal_mark);
  } catch (const WriteError& error) {
    throw WriteError(replace_all(error.what(), file.native(), shown_as.native()));
  }
}

bool Array::is_sealed() const {
  return ends_with_seal(descriptor_);
}

bool File::is_sealed() const {
  const auto lock = lock_library();
  return ends_with_seal(descriptor_of(place_, handle_));
}

}  // namespace convoy::h5
