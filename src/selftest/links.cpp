#include <random>

#include "convoy/base/units.h"
#include "convoy/selftest/selftest.h"

namespace convoy {
namespace {

std::vector<uint64_t> large_message_of(int sender) {
  std::mt19937_64 random(sender);
  std::vector<uint64_t> words(large_message_bytes / sizeof(uint64_t));
  for (uint64_t& word : words) word = random();
  return words;
}

void check_large_message(Transport& transport, Engine& engine, Communicator& ranks) {
  const int me = ranks.rank();
  const Message send{(me + 1) % ranks.size(), engine.reserve(large_message_bytes),
                     large_message_bytes};
  const Message receive{(me + ranks.size() - 1) % ranks.size(), engine.reserve(large_message_bytes),
                        large_message_bytes};
  std::vector<uint64_t> words = large_message_of(me);
  engine.upload(exchange_stream, send.data, words.data(), send.bytes);
  transport.reserve({&send, 1}, {&receive, 1});
  transport.exchange({&send, 1}, {&receive, 1});
  engine.download(exchange_stream, words.data(), receive.data, receive.bytes);
  if (words == large_message_of(receive.peer)) return;
  throw Error(
      "a known message of {} from rank {} arrived damaged, so gradients would too. Between GPUs, "
      "try NCCL_P2P_DISABLE=1 or --transport mpi; and tell the site",
      format_bytes(large_message_bytes), receive.peer);
}

}  // namespace

void check_links(Transport& transport, Engine& engine, Communicator& ranks) {
  std::vector<int> peers;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if (rank != ranks.rank()) peers.push_back(rank);
  }
  check_transport(transport, engine, ranks, peers, engine.reserve(transport_check_bytes));
  check_large_message(transport, engine, ranks);
}

}  // namespace convoy
