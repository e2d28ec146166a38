#include "streams.h"

#include <algorithm>
#include <cstring>

#include "convoy/base/poll.h"
#include "convoy/base/units.h"
#include "convoy/device/engine.h"

namespace convoy::cuda {
namespace {

constexpr int64_t work_per_milepost = 64;

}  // namespace

Streams::Streams(double timeout_seconds) : timeout_seconds_(timeout_seconds) {
  constexpr const char* doing = "making streams";
  int ordinary = 0;
  int urgent = 0;
  check(cudaDeviceGetStreamPriorityRange(&ordinary, &urgent), doing);
  for (const int id : {0, exchange_stream, upload_stream}) {
    // Other ranks wait for the exchange, so it must not queue behind the backward pass.
    cudaStream_t made = nullptr;
    check(cudaStreamCreateWithPriority(&made, cudaStreamNonBlocking,
                                       id == exchange_stream ? urgent : ordinary),
          doing);
    Stream& stream = streams_[index_of(id)];
    stream.handle.reset(made);
    stream.reached = make_event();
    for (Event& event : stream.turns) event = make_event();
    for (Event& event : stream.mileposts) event = make_event();
  }
  downloads_ = make_pinned(least_pinned_bytes);
  reserve_uploads(0);
}

size_t Streams::index_of(int stream) {
  ensure(stream <= 0 && stream >= upload_stream, "a GPU has one stream of compute");
  return -stream;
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
    throw Error(cat("cannot pin ", format_bytes(bytes),
                    " of RAM for copies to the GPU; ask for more", " memory"),
                ExitStatus::does_not_fit);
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
      cat("the GPU's work did not finish within ", format_seconds(timeout_seconds_),
          is_lent_ ? ", most likely because another rank has stopped or NCCL cannot reach it; set"
                     " NCCL_DEBUG=WARN, or use --transport mpi"
                   : "",
          ". If a step can take that long, raise CONVOY_GPU_TIMEOUT"));
}

/// An event that was never recorded counts as done.
void Streams::wait_for(const Event& event) {
  poll([&] { return cudaEventQuery(event.get()); });
}

void Streams::wait(int stream) {
  poll([&] { return cudaStreamQuery(get(stream)); });
}

void Streams::wait_for_all() {
  for (const int stream : {0, exchange_stream, upload_stream}) wait(stream);
}

void Streams::drain() noexcept {
  const auto is_busy = [](const Stream& stream) {
    return cudaStreamQuery(stream.handle.get()) == cudaErrorNotReady;
  };
  const auto is_idle = [&] { return std::ranges::none_of(streams_, is_busy); };
  if (!device_is_stuck) device_is_stuck = !poll_until(timeout_seconds_, is_idle);
}

void Streams::count_work(int id) {
  Stream& stream = streams_[index_of(id)];
  if (++stream.work % work_per_milepost != 0) return;
  const Event& oldest = stream.mileposts[stream.work / work_per_milepost % stream.mileposts.size()];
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

void Streams::reserve_uploads(int64_t bytes) {
  const int64_t capacity = std::clamp(bytes, least_pinned_bytes, most_pinned_bytes);
  if (capacity <= upload_capacity_) return;
  if (upload_capacity_ > 0) wait_for_all();
  for (Pinned& buffer : uploads_) buffer = make_pinned(capacity);
  upload_capacity_ = capacity;
  upload_used_ = 0;
}

void Streams::turn() {
  for (const Stream& stream : streams_) {
    check(cudaEventRecord(stream.turns[current_].get(), stream.handle.get()), "recording an event");
  }
  current_ = 1 - current_;
  upload_used_ = 0;
  for (const Stream& stream : streams_) wait_for(stream.turns[current_]);
}

void Streams::upload(int stream, std::byte* to, const void* from, int64_t bytes) {
  for (int64_t done = 0; done < bytes;) {
    if (upload_used_ >= upload_capacity_) turn();
    const int64_t part = std::min(bytes - done, upload_capacity_ - upload_used_);
    std::byte* staged = uploads_[current_].get() + upload_used_;
    std::memcpy(staged, static_cast<const std::byte*>(from) + done, part);
    check(cudaMemcpyAsync(to + done, staged, part, cudaMemcpyHostToDevice, get(stream)),
          "uploading");
    count_work(stream);
    upload_used_ += round_up(part, arena_alignment);
    done += part;
  }
}

void Streams::download(int stream, void* to, const std::byte* from, int64_t bytes) {
  for (int64_t done = 0; done < bytes; done += least_pinned_bytes) {
    const int64_t part = std::min(bytes - done, least_pinned_bytes);
    check(cudaMemcpyAsync(downloads_.get(), from + done, part, cudaMemcpyDeviceToHost, get(stream)),
          "downloading");
    wait(stream);
    std::memcpy(static_cast<std::byte*>(to) + done, downloads_.get(), part);
  }
}

}  // namespace convoy::cuda
