#include "wire.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <random>

#include "fault.h"

namespace convoy::simulator {

size_t Pipe::write(const char* from, size_t bytes) {
  const size_t at = written_ % capacity;
  const size_t count = std::min({bytes, capacity - at, capacity - (written_ - read_)});
  std::memcpy(ring_ + at, from, count);
  written_ += count;
  return count;
}

size_t Pipe::read(char* to, size_t bytes) {
  const size_t at = read_ % capacity;
  const size_t count = std::min({bytes, capacity - at, written_ - read_});
  std::memcpy(to, ring_ + at, count);
  read_ += count;
  return count;
}

/// The file is sparse: only the pipes in use take memory.
struct Wire::Shared {
  std::atomic<int> ranks;
  std::atomic<int> joined;
  std::atomic<int> device_plus_one[max_ranks];
  Pipe pipes[max_ranks][max_ranks];
};

std::string Wire::unique_path(size_t limit) {
  const std::string name = "/convoy-simulated-nccl-" + std::to_string(getpid()) + '-' +
                           std::to_string(std::random_device()());
  const char* folder = std::getenv("TMPDIR");
  const bool usable = folder != nullptr && folder[0] == '/' && (folder + name).size() < limit;
  return (usable ? folder : "/tmp") + name;
}

Wire::Wire(std::string path, int ranks, int rank, int device)
    : path_(std::move(path)), ranks_(ranks), rank_(rank) {
  if (ranks > max_ranks) fail("at most ", max_ranks, " NCCL ranks are simulated");
  const int file = open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
  void* mapped = MAP_FAILED;
  if (file >= 0 && ftruncate(file, sizeof(Shared)) == 0) {
    mapped = mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  }
  if (mapped == MAP_FAILED) fail("cannot share ", path_, ": ", std::strerror(errno));
  close(file);
  shared_ = static_cast<Shared*>(mapped);
  claim(device);
  if (++shared_->joined == ranks) unlink(path_.c_str());
}

Wire::~Wire() {
  unlink(path_.c_str());
  munmap(shared_, sizeof(Shared));
}

void Wire::claim(int device) const {
  const auto refuse = [&](const auto&... reason) {
    unlink(path_.c_str());
    fail(reason...);
  };
  const int others_count = shared_->ranks.exchange(ranks_);
  if (others_count != 0 && others_count != ranks_) {
    refuse("NCCL ranks disagree on their number: ", others_count, " and ", ranks_);
  }
  if (shared_->device_plus_one[rank_].exchange(device + 1) != 0) {
    refuse("two processes joined as NCCL rank ", rank_);
  }
  for (int peer = 0; peer < ranks_; ++peer) {
    if (peer != rank_ && shared_->device_plus_one[peer] == device + 1) {
      refuse("NCCL ranks ", std::min(peer, rank_), " and ", std::max(peer, rank_),
             " both use device ", device);
    }
  }
}

bool Wire::everyone_joined() const {
  return shared_->joined == ranks_;
}

Pipe& Wire::to(int peer) const {
  return shared_->pipes[rank_][peer];
}

Pipe& Wire::from(int peer) const {
  return shared_->pipes[peer][rank_];
}

}  // namespace convoy::simulator
