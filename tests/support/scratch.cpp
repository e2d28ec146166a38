#include "support/scratch.h"

#include <cstdlib>

#include "convoy/base/error.h"

namespace convoy {

ScratchFolder::ScratchFolder() {
  std::string name = std::filesystem::temp_directory_path() / "convoy-test-XXXXXX";
  ensure(mkdtemp(name.data()) != nullptr, "a temporary folder can be made");
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace convoy
