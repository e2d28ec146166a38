#include "streams.h"

#include <algorithm>
#include <cstring>

#include "convoy/base/poll.h"
#include "convoy/base/units.h"
#include "convoy/device/engine.h"

namespace convoy::cuda {
namespace {

constexpr int64_t launches_per_milepost = 64;

}  // namespace

Streams::Streams(double timeout_seconds) : timeout_seconds_(timeout_seconds) {
  constexpr const char* doing = "making streams";
  int ordinary = 0;
  int urgent = 0;
  check(cudaDeviceGetStreamPriorityRange(&ordinary, &urgent), doing);
  for (Stream& stream : streams_) {
    const bool is_exchange = &stream == &streams_[index_of(exchange_stream)];
    // Other ranks wait for the exchange, so it must not queue behind the backward pass.
    cudaStream_t made = nullptr;
    check(
        cudaStreamCreateWithPriority(&made, cudaStreamNonBlocking, is_exchange ? urgent : ordinary),
        doing);
    stream.handle.reset(made);
    stream.reached = make_event();
    for (Event& event : stream.turns) event = make_event();
    for (Event& event : stream.mileposts) event = make_event();
  }
  downloads_ = make_pinned(pinned_buffer_bytes);
  for (Pinned& buffer : uploads_) buffer = make_pinned(pinned_buffer_bytes);
}

/// The first lane, the exchange, uploads, and then the other lanes.
size_t Streams::index_of(int stream) {
  ensure(stream >= upload_stream && stream < most_gpu_lanes, "a GPU has such a stream");
  return stream <= 0 ? -stream : stream + 2;
}

cudaStream_t Streams::lend(int stream) {
  is_lent_ = true;
  return get(stream);
}

Streams::Event Streams::make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "making an event");
  return Event(event);
}

Streams::Pinned Streams::make_pinned(int64_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMallocHost(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    throw Error(ExitStatus::does_not_fit,
                "cannot lock {} of RAM (pinned memory) for copies to the GPU; ask for more memory",
                format_bytes(bytes));
  }
  check(status, "pinning host memory");
  return Pinned(static_cast<std::byte*>(memory));
}

template <class Query>
void Streams::poll(Query query) {
  const bool done = poll_until(timeout_seconds_, [&] {
    const cudaError_t status = query();
    if (status != cudaErrorNotReady) {
      check(status, "running its work");
      return true;
    }
    if (check_) check_();
    return false;
  });
  if (done) return;
  device_is_stuck = true;
  throw Error(
      "the GPU's work did not finish within {}{}. If a step can take that long, raise "
      "CONVOY_GPU_TIMEOUT",
      format_seconds(timeout_seconds_),
      is_lent_ ? ", most likely because another rank has stopped or NCCL cannot reach it; set"
                 " NCCL_DEBUG=WARN, or use --transport mpi"
               : "");
}

/// An event that was never recorded counts as done.
void Streams::wait_for(const Event& event) {
  poll([&] { return cudaEventQuery(event.get()); });
}

void Streams::wait(int stream) {
  poll([&] { return cudaStreamQuery(get(stream)); });
}

void Streams::wait_for_all() {
  for (int stream = upload_stream; stream < most_gpu_lanes; ++stream) wait(stream);
}

void Streams::drain() noexcept {
  const auto is_busy = [](const Stream& stream) {
    return cudaStreamQuery(stream.handle.get()) == cudaErrorNotReady;
  };
  const auto is_idle = [&] { return std::ranges::none_of(streams_, is_busy); };
  if (!device_is_stuck) device_is_stuck = !poll_until(timeout_seconds_, is_idle);
}

void Streams::count_work(int id, int64_t launches) {
  Stream& stream = streams_[index_of(id)];
  stream.launches += launches;
  if (stream.launches < launches_per_milepost) return;
  stream.launches = 0;
  const Event& oldest = stream.mileposts[stream.next_milepost++ % stream.mileposts.size()];
  wait_for(oldest);
  check(cudaEventRecord(oldest.get(), stream.handle.get()), "recording an event");
}

void Streams::order(int first, int then) {
  if (first == then) return;
  // A wait binds to the record before it, so one event serves every time.
  cudaEvent_t event = streams_[index_of(first)].reached.get();
  check(cudaEventRecord(event, get(first)), "recording an event");
  check(cudaStreamWaitEvent(get(then), event, 0), "ordering streams");
}

void Streams::reserve_marks(int count) {
  while (std::ssize(marks_) < count) marks_.push_back(make_event());
}

void Streams::set_mark(int stream, int mark) {
  check(cudaEventRecord(marks_.at(mark).get(), get(stream)), "recording an event");
}

void Streams::follow_mark(int stream, int mark) {
  check(cudaStreamWaitEvent(get(stream), marks_.at(mark).get(), 0), "ordering streams");
}

std::byte* Streams::reserve_upload_area(int64_t bytes) {
  wait_for_all();  // Its last user's uploads may still be reading it.
  if (bytes > upload_area_.bytes) upload_area_ = {make_pinned(bytes), bytes};
  return upload_area_.memory.get();
}

std::byte* Streams::reserve_spill_area(int64_t bytes) {
  return spill_areas_.emplace_back(PinnedArea{make_pinned(bytes), bytes}).memory.get();
}

bool Streams::PinnedArea::holds(const void* start) const {
  const std::less<const void*> is_before;
  return !is_before(start, memory.get()) && is_before(start, memory.get() + bytes);
}

void Streams::copy(int stream, std::byte* to, const std::byte* from, int64_t bytes) {
  const auto holds_source = [&](const PinnedArea& area) { return area.holds(from); };
  if (std::ranges::any_of(spill_areas_, holds_source))
    return copy_to_device(stream, to, from, bytes);
  check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, get(stream)), "downloading");
  count_work(stream);
}

void Streams::turn() {
  for (const Stream& stream : streams_) {
    check(cudaEventRecord(stream.turns[current_].get(), stream.handle.get()), "recording an event");
  }
  current_ = 1 - current_;
  upload_used_ = 0;
  for (const Stream& stream : streams_) wait_for(stream.turns[current_]);
}

void Streams::copy_to_device(int stream, std::byte* to, const void* pinned, int64_t bytes) {
  check(cudaMemcpyAsync(to, pinned, bytes, cudaMemcpyHostToDevice, get(stream)), "uploading");
  count_work(stream);
}

void Streams::upload(int stream, std::byte* to, const void* from, int64_t bytes) {
  if (upload_area_.holds(from)) return copy_to_device(stream, to, from, bytes);
  for (int64_t done = 0; done < bytes;) {
    if (upload_used_ >= pinned_buffer_bytes) turn();
    const int64_t part = std::min(bytes - done, pinned_buffer_bytes - upload_used_);
    std::byte* staged = uploads_[current_].get() + upload_used_;
    std::memcpy(staged, static_cast<const std::byte*>(from) + done, part);
    copy_to_device(stream, to + done, staged, part);
    upload_used_ += round_up(part, arena_alignment);
    done += part;
  }
}

void Streams::download(int stream, void* to, const std::byte* from, int64_t bytes) {
  for (int64_t done = 0; done < bytes; done += pinned_buffer_bytes) {
    const int64_t part = std::min(bytes - done, pinned_buffer_bytes);
    check(cudaMemcpyAsync(downloads_.get(), from + done, part, cudaMemcpyDeviceToHost, get(stream)),
          "downloading");
    wait(stream);
    std::memcpy(static_cast<std::byte*>(to) + done, downloads_.get(), part);
  }
}

}  // namespace convoy::cuda
