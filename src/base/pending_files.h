// The temporary files that exist now, for a signal handler to remove.
#pragma once

namespace convoy {

/// `path` must stay in place until it is forgotten.
void note_pending_file(const char* path);
void forget_pending_file(const char* path);

}  // namespace convoy
