// One ncclSend or ncclRecv on its way through a pipe.
#pragma once

#include <cstdint>

#include "wire.h"

namespace convoy::simulator {

/// Precedes each message, so that the receiver can compare it with its own.
struct Header {
  uint64_t count;
  int64_t type;
};

struct Transfer {
  bool is_send;
  int rank, peer;
  Pipe* pipe;
  uint64_t number;  ///< of this message among the pipe's, from 0
  Header header;
  char* buffer;
  size_t bytes;
  Header received{};
  size_t moved = 0;  ///< of the header and the buffer together

  /// Tells the peer that the device has got here.
  void start() const;
  /// Moves what it can, and returns whether that was anything. The pipe's earlier messages must
  /// have moved.
  bool move();
  bool has_moved() const { return moved == sizeof(Header) + bytes; }
  /// A send is never buffered: it ends only when its receive has, so that no order of calls passes
  /// that could deadlock.
  bool is_done() const { return pipe->delivered > number; }
  bool peer_is_waiting() const;
};

}  // namespace convoy::simulator
