#pragma once

#include "convoy/exec/rank.h"

namespace convoy {

/// Prepared work that may pass between a device and the host. While it is all the device's, running
/// it only enqueues. Downloads and the host's commands make the caller wait.
class Routine {
 public:
  /// Pointers named `host` are into the arena of rank.host.
  explicit Routine(const Rank& rank) : rank_(&rank) {}

  void add(std::span<const Command> commands, bool on_host = false);
  void add(const Sequence& on_device);
  void add_upload(std::byte* device, std::byte* host, int64_t bytes);
  void add_download(std::byte* host, std::byte* device, int64_t bytes);
  /// See Engine::copy().
  void add_copy(std::byte* to, std::byte* from, int64_t bytes);

  bool is_empty() const { return steps_.empty(); }

  /// See Engine::rehearse().
  void rehearse(int stream) const;
  void run(int stream) const;

 private:
  struct Step {
    enum class Kind { device, host, upload, download, copy } kind;
    const Sequence* sequence = nullptr;
    std::byte* to = nullptr;
    std::byte* from = nullptr;
    int64_t bytes = 0;
  };

  const Rank* rank_;
  std::vector<Step> steps_;
};

}  // namespace convoy
