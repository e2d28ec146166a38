#pragma once

#include <cstdlib>

#include "support/scratch.h"

namespace convoy {

/// A fixture that hides the user's site profile and measurements behind an empty folder.
struct ScratchHome {
  ScratchHome() {
    setenv("XDG_CONFIG_HOME", (folder / "config").c_str(), 1);
    setenv("XDG_CACHE_HOME", (folder / "cache").c_str(), 1);
  }

  ScratchFolder folder;
};

}  // namespace convoy
