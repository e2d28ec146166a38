// Moving engine memory between ranks, as work on the engine's exchange stream.
#pragma once

#include "convoy/device/communicator.h"
#include "convoy/device/engine.h"

namespace convoy {

class Transport {
 public:
  virtual ~Transport() = default;

  /// Announces at start-up an exchange that will be asked for, so that it need not allocate.
  virtual void reserve(std::span<const Message> /*sends*/, std::span<const Message> /*receives*/) {}

  /// Messages between two ranks match in the order given.
  virtual void exchange(std::span<const Message> sends, std::span<const Message> receives) = 0;

  /// The orderly end. All ranks call it together.
  virtual void finish() {}
};

/// For an engine whose memory is the host's, and for a single rank.
std::unique_ptr<Transport> make_direct_transport(Engine& engine, Communicator& ranks);

/// Copies through host memory, so it works with any engine and any MPI. The host waits for each
/// exchange, so it overlaps nothing.
std::unique_ptr<Transport> make_staged_transport(Engine& engine, Communicator& ranks);

constexpr int64_t transport_check_bytes = 8192;

/// Swaps known bytes with each of `peers`, and throws if any arrive wrong. A rank must be among its
/// peers' peers. `scratch` is transport_check_bytes of engine memory, and is left zeroed.
void check_transport(Transport& transport, Engine& engine, Communicator& ranks,
                     const std::vector<int>& peers, std::byte* scratch);

}  // namespace convoy
