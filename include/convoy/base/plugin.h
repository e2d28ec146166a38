// Parts of convoy that are loaded only when used, because their libraries are large or absent.
#pragma once

#include <string>

#include "convoy/base/files.h"

namespace convoy {

/// lib/convoy/libconvoy_<name>.so, beside the folder that holds this program, or libconvoy.so
/// where the program uses that.
Path plugin_path(const std::string& name);

/// Loads it for good, and returns its function convoy_<name>_plugin. Throws an Error that
/// names what it `needs`, such as "libtiff".
void* load_plugin(const std::string& name, const std::string& needs);

/// As the program was built against it, and as it was loaded.
struct LibraryVersion {
  std::string name;
  std::string built;
  std::string loaded;
};

}  // namespace convoy
