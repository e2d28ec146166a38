#include "convoy/base/plugin.h"

#include <dlfcn.h>

#include "convoy/base/error.h"

namespace convoy {

Path plugin_path(const std::string& name) {
  const Path program = std::filesystem::read_symlink("/proc/self/exe");
  return program.parent_path().parent_path() / "lib" / "convoy" / cat("libconvoy_", name, ".so");
}

void* load_plugin(const std::string& name, const std::string& needs) {
  const Path path = plugin_path(name);
  if (!std::filesystem::exists(path)) {
    throw Error(cat("this convoy was built without ", needs, " (there is no ", path,
                    "); build it again with ", needs, " at hand"));
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry =
      library != nullptr ? dlsym(library, cat("convoy_", name, "_plugin").c_str()) : nullptr;
  if (entry == nullptr) {
    throw Error(cat("cannot load ", path.filename(), ": ", dlerror(), "; load the modules for ",
                    needs, " that convoy was built with, also in the batch job"));
  }
  return entry;
}

}  // namespace convoy
