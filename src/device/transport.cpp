#include "convoy/device/transport.h"

#include <algorithm>

#include "convoy/base/hash.h"

namespace convoy {
namespace {

class DirectTransport : public Transport {
 public:
  DirectTransport(Engine& engine, Communicator& ranks) : engine_(engine), ranks_(ranks) {}

  void exchange(std::span<const Message> sends, std::span<const Message> receives) override {
    engine_.wait();
    ranks_.exchange(sends, receives);
  }

 private:
  Engine& engine_;
  Communicator& ranks_;
};

class StagedTransport : public Transport {
 public:
  StagedTransport(Engine& engine, Communicator& ranks) : engine_(engine), ranks_(ranks) {
    engine.check_while_waiting([&ranks] { ranks.check_for_failures(); });
  }

  ~StagedTransport() override { engine_.check_while_waiting({}); }
  StagedTransport(const StagedTransport&) = delete;
  StagedTransport& operator=(const StagedTransport&) = delete;

  void reserve(std::span<const Message> sends, std::span<const Message> receives) override {
    outgoing_.make_room(sends);
    incoming_.make_room(receives);
  }

  void exchange(std::span<const Message> sends, std::span<const Message> receives) override {
    const std::vector<Message>& staged_sends = outgoing_.place(sends);
    const std::vector<Message>& staged_receives = incoming_.place(receives);
    for (size_t i = 0; i < sends.size(); ++i) {
      engine_.download(exchange_stream, staged_sends[i].data, sends[i].data, sends[i].bytes);
    }
    ranks_.exchange(staged_sends, staged_receives);
    for (size_t i = 0; i < receives.size(); ++i) {
      engine_.upload(exchange_stream, receives[i].data, staged_receives[i].data, receives[i].bytes);
    }
    engine_.wait();  // The next exchange reuses the buffers.
  }

 private:
  /// Host copies of one direction's messages.
  class Buffer {
   public:
    void make_room(std::span<const Message> messages) {
      size_t total = 0;
      for (const Message& message : messages) total += message.bytes;
      bytes_.resize(std::max(bytes_.size(), total));
      copies_.reserve(messages.size());
    }

    const std::vector<Message>& place(std::span<const Message> messages) {
      copies_.clear();
      int64_t used = 0;
      for (const Message& message : messages) {
        ensure(used + message.bytes <= std::ssize(bytes_), "an exchange was announced");
        copies_.push_back({message.peer, bytes_.data() + used, message.bytes});
        used += message.bytes;
      }
      return copies_;
    }

   private:
    std::vector<std::byte> bytes_;
    std::vector<Message> copies_;
  };

  Engine& engine_;
  Communicator& ranks_;
  Buffer outgoing_;
  Buffer incoming_;
};

constexpr int64_t pattern_bytes = transport_check_bytes / 2;

std::vector<uint64_t> pattern_between(int sender, int receiver) {
  std::vector<uint64_t> words(pattern_bytes / sizeof(uint64_t));
  for (size_t i = 0; i < words.size(); ++i) words[i] = hash64(hash64(sender, receiver), i);
  return words;
}

}  // namespace

std::unique_ptr<Transport> make_direct_transport(Engine& engine, Communicator& ranks) {
  return std::make_unique<DirectTransport>(engine, ranks);
}

std::unique_ptr<Transport> make_staged_transport(Engine& engine, Communicator& ranks) {
  return std::make_unique<StagedTransport>(engine, ranks);
}

void check_transport(Transport& transport, Engine& engine, Communicator& ranks,
                     const std::vector<int>& peers, std::byte* scratch) {
  const int me = ranks.rank();
  for (int distance = 1; distance < ranks.size(); ++distance) {
    const Message send{(me + distance) % ranks.size(), scratch, pattern_bytes};
    const Message receive{(me + ranks.size() - distance) % ranks.size(), scratch + pattern_bytes,
                          pattern_bytes};
    const std::span sends(&send, is_among(send.peer, peers) ? 1 : 0);
    const std::span receives(&receive, is_among(receive.peer, peers) ? 1 : 0);
    if (sends.empty() && receives.empty()) continue;

    std::vector<uint64_t> words = pattern_between(me, send.peer);
    engine.upload(exchange_stream, send.data, words.data(), pattern_bytes);
    transport.reserve(sends, receives);
    transport.exchange(sends, receives);
    engine.download(exchange_stream, words.data(), receive.data, pattern_bytes);
    if (!receives.empty() && words != pattern_between(receive.peer, me)) {
      throw Error(
          "a test message from rank {} arrived damaged, so gradients would too. Between GPUs, try "
          "NCCL_P2P_DISABLE=1 or --transport mpi, and tell the cluster's administrators",
          receive.peer);
    }
  }
  const std::vector<std::byte> zeros(transport_check_bytes);
  engine.upload(exchange_stream, scratch, zeros.data(), transport_check_bytes);
  engine.wait();
}

}  // namespace convoy
