#include "convoy/base/plugin.h"

#include <dlfcn.h>
#include <link.h>

#include "convoy/base/error.h"

namespace convoy {

namespace {

/// The file that this code was loaded from: a program, or libconvoy.so.
Path own_binary() {
  Dl_info symbol{};
  link_map* binary = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_binary), &symbol, reinterpret_cast<void**>(&binary),
          RTLD_DL_LINKMAP);
  const bool is_program = binary == nullptr || *binary->l_name == '\0';
  return is_program ? std::filesystem::read_symlink("/proc/self/exe")
                    : std::filesystem::weakly_canonical(binary->l_name);
}

}  // namespace

Path plugin_path(const std::string& name) {
  const Path prefix = own_binary().parent_path().parent_path();
  return prefix / "lib" / "convoy" / fmt::format("libconvoy_{}.so", name);
}

void* load_plugin(const std::string& name, const std::string& needs) {
  const Path path = plugin_path(name);
  if (!std::filesystem::exists(path)) {
    throw Error(
        "this convoy was built without {} (there is no {}); install {}, and build convoy again",
        needs, path, needs);
  }
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry =
      library != nullptr ? dlsym(library, fmt::format("convoy_{}_plugin", name).c_str()) : nullptr;
  if (entry == nullptr) {
    throw Error(
        "cannot load {}: {}; load the modules for {} that convoy was built with, also in the batch "
        "job",
        path.filename(), dlerror(), needs);
  }
  return entry;
}

}  // namespace convoy
