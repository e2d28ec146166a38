// Checks the links between ranks.
#pragma once

#include "convoy/device/transport.h"

namespace convoy {

/// Libraries switch protocols with the size, and this is as large as a bucket of gradients.
constexpr int64_t large_message_bytes = int64_t{16} << 20;

/// All ranks call this together. Each swaps a small known message with every other rank, and sends
/// a large one to the next; a single rank sends that to itself. Throws Error if any arrives wrong.
void check_links(Transport& transport, Engine& engine, Communicator& ranks);

}  // namespace convoy
