#include "transfer.h"

#include <algorithm>

#include "fault.h"
#include "memory.h"
#include "settings.h"

namespace convoy::simulator {
namespace {

void compare_headers(const Transfer& receive) {
  const Header& sent = receive.received;
  const Header& expected = receive.header;
  if (sent.count == expected.count && sent.type == expected.type) return;
  fail("ranks disagree on message ", receive.number, ": rank ", receive.peer, " sends ", sent.count,
       " elements of type ", sent.type, ", and rank ", receive.rank, " receives ", expected.count,
       " of type ", expected.type);
}

void deliver(const Transfer& receive) {
  if (injected(Fault::nccl_corrupt) && receive.bytes > 0) {
    // The highest bit of a float's mantissa, which no rounding hides.
    backing_of(receive.buffer)[std::min<size_t>(2, receive.bytes - 1)] ^= 0x40;
  }
  ++receive.pipe->delivered;
}

}  // namespace

void Transfer::start() const {
  (is_send ? pipe->sends_started : pipe->receives_started) = number + 1;
}

bool Transfer::move() {
  if (has_moved()) return false;
  const bool in_header = moved < sizeof(Header);
  char* next = in_header ? reinterpret_cast<char*>(is_send ? &header : &received) + moved
                         : backing_of(buffer) + (moved - sizeof(Header));
  const size_t left = sizeof(Header) + (in_header ? 0 : bytes) - moved;
  const size_t count = is_send ? pipe->write(next, left) : pipe->read(next, left);
  moved += count;
  if (!is_send && moved == sizeof(Header)) compare_headers(*this);
  if (!is_send && has_moved()) deliver(*this);
  return count > 0;
}

bool Transfer::peer_is_waiting() const {
  return !is_done() && (is_send ? pipe->receives_started : pipe->sends_started) > number;
}

}  // namespace convoy::simulator
