// The engine's streams, and all of the host's waiting for them.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "convoy/device/device_model.h"
#include "status.h"

namespace convoy::cuda {

/// The host never blocks in the driver, where a dead rank's exchange would hold it for ever. It
/// polls, with a deadline.
class Streams {
 public:
  explicit Streams(double timeout_seconds);

  cudaStream_t get(int stream) const { return streams_[index_of(stream)].handle.get(); }
  void check_while_waiting(const std::function<void()>& check) { check_ = check; }

  /// For NCCL, whose work waits for other ranks.
  cudaStream_t lend(int stream);

  /// Call it after each piece of work. A launch blocks once the driver's queue is full, so this
  /// keeps the host at most some hundred launches, or four graphs, ahead of each stream.
  void count_work(int id, int64_t launches = 1);

  void order(int first, int then);
  void reserve_marks(int count);
  void set_mark(int stream, int mark);
  void follow_mark(int stream, int mark);

  void wait(int stream);
  void wait_for_all();

  /// Call it before releasing anything. It waits for all work, or else sets `device_is_stuck`.
  void drain() noexcept;

  /// Copies go through pinned memory, since from any other the driver makes the host wait. Uploads
  /// from outside the upload area fill one of two buffers while the device drains the other.
  std::byte* reserve_upload_area(int64_t bytes);
  void upload(int stream, std::byte* to, const void* from, int64_t bytes);
  void download(int stream, void* to, const std::byte* from, int64_t bytes);

  /// A spill area is pinned, so copies to and from it need neither a buffer nor the host.
  std::byte* reserve_spill_area(int64_t bytes);
  void copy(int stream, std::byte* to, const std::byte* from, int64_t bytes);

  /// Turns to the other upload buffer, and so waits for all work before the last turn.
  void turn();

 private:
  using Event = Owned<cudaEvent_t, cudaEventDestroy>;
  using Pinned = Owned<std::byte*, cudaFreeHost>;

  struct PinnedArea {
    Pinned memory;
    int64_t bytes = 0;

    bool holds(const void* start) const;
  };

  struct Stream {
    Owned<cudaStream_t, cudaStreamDestroy> handle;
    Event reached;                   ///< For order().
    std::array<Event, 2> turns;      ///< Per upload buffer.
    std::array<Event, 4> mileposts;  ///< For count_work().
    int64_t launches = 0;            ///< Since the last milepost.
    size_t next_milepost = 0;
  };

  static size_t index_of(int stream);
  static Event make_event();
  static Pinned make_pinned(int64_t bytes);
  void wait_for(const Event& event);
  void copy_to_device(int stream, std::byte* to, const void* pinned, int64_t bytes);

  template <class Query>
  void poll(Query query);

  double timeout_seconds_;
  std::function<void()> check_;
  bool is_lent_ = false;
  std::array<Pinned, 2> uploads_;
  Pinned downloads_;
  PinnedArea upload_area_;
  std::vector<PinnedArea> spill_areas_;
  std::array<Stream, 2 + most_gpu_lanes> streams_;
  std::vector<Event> marks_;
  int64_t upload_used_ = 0;
  size_t current_ = 0;
};

}  // namespace convoy::cuda
