// Byte pipes between the ranks of one communicator, in a file that all of them map.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>

namespace convoy::simulator {

/// From one rank to another. All zeros is its empty state.
class Pipe {
 public:
  /// Each moves as many bytes as it can without waiting, and returns how many.
  size_t write(const char* from, size_t bytes);
  size_t read(char* to, size_t bytes);

  /// Messages that the device at each end has reached, and that the receiver has read in full.
  std::atomic<uint64_t> sends_started, receives_started, delivered;

 private:
  static constexpr size_t capacity = size_t{1} << 21;
  std::atomic<uint64_t> written_, read_;
  char ring_[capacity];
};

class Wire {
 public:
  static constexpr int max_ranks = 16;

  /// A new name in the temporary folder, shorter than `limit`. No file is made yet.
  static std::string unique_path(size_t limit);

  /// Joins without waiting. Fails if another rank has the same number or device, or another count.
  /// The last rank to join removes the file, as does any that leaves before then.
  Wire(std::string path, int ranks, int rank, int device);
  ~Wire();
  Wire(const Wire&) = delete;
  Wire& operator=(const Wire&) = delete;

  bool everyone_joined() const;
  Pipe& to(int peer) const;
  Pipe& from(int peer) const;

 private:
  struct Shared;

  void claim(int device) const;

  std::string path_;
  int ranks_;
  int rank_;
  Shared* shared_;
};

}  // namespace convoy::simulator
