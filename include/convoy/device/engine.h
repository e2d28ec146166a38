// The seam between convoy and a processor.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "convoy/device/device_model.h"

namespace convoy {

/// Streams of compute are numbered from 0. These two lie beside them on a device that runs ahead,
/// and are other names for stream 0 elsewhere.
constexpr int exchange_stream = -1;
constexpr int upload_stream = -2;

/// Commands that an engine has made ready to run, in order.
class Sequence {
 public:
  virtual ~Sequence() = default;
};

/// Work on one stream runs in order, and different streams run side by side. One host thread makes
/// all the calls. The reserve and prepare calls belong to start-up; nothing else allocates.
class Engine {
 public:
  virtual ~Engine() = default;

  virtual const DeviceModel& model() const = 0;

  /// How many streams of compute it takes to keep the device busy with large work. A GPU has more,
  /// for small work: most_gpu_lanes.
  virtual int stream_count() const = 0;

  /// Zeroed memory that lives as long as the engine.
  virtual std::byte* reserve(int64_t bytes) = 0;

  /// Host memory that uploads leave from without a copy on the host, or null where any will do. It
  /// lives as long as the engine, and a second call gives the same. What a step uploads from it
  /// must stay in place until the next step's end_step() or a wait() returns.
  virtual std::byte* reserve_upload_area(int64_t /*bytes*/) { return nullptr; }

  /// Host memory that copy() reaches, for as long as the engine lives.
  virtual std::byte* reserve_spill_area(int64_t bytes) { return reserve(bytes); }

  /// Makes the marks from 0 to `count` - 1.
  virtual void reserve_marks(int /*count*/) {}

  /// Lets rehearse() record so many launches in all, since the driver keeps memory for each.
  virtual void reserve_recordings(int64_t /*launches*/) {}

  /// The result lives as long as the engine. No work may be pending.
  virtual const Sequence& prepare(std::span<const Command> commands) = 0;

  /// Announces at start-up that a sequence will run often on `stream`, so that the engine can load
  /// its code and record it now. That may spoil what its products write. No exchange may be
  /// pending.
  virtual void rehearse(int /*stream*/, const Sequence& /*sequence*/) {}

  virtual void enqueue(int stream, const Sequence& sequence) = 0;

  /// The host's side of a copy must stay in place until end_step() or wait() returns.
  virtual void upload(int stream, std::byte* to, const void* from, int64_t bytes) = 0;

  /// Returns when the bytes have arrived.
  virtual void download(int stream, void* to, const std::byte* from, int64_t bytes) = 0;

  /// Copies between the arena and a spill area, either way, as work on the stream. The host does
  /// not wait for it.
  virtual void copy(int stream, std::byte* to, const std::byte* from, int64_t bytes) {
    upload(stream, to, from, bytes);
  }

  /// Makes later work on `then` follow all work so far on `first`.
  virtual void order(int first, int then) = 0;

  /// The two halves of that: work after follow_mark() follows all that preceded the mark's last
  /// set_mark(), if there was one. An engine without marks finishes its work when one is set.
  virtual void set_mark(int /*stream*/, int /*mark*/) { wait(); }
  virtual void follow_mark(int /*stream*/, int /*mark*/) {}

  /// Returns when the step before this one is done. This one may still be running.
  virtual void end_step() = 0;

  /// Returns when all work is done, and throws what went wrong in it.
  virtual void wait() = 0;

  /// For a transport that puts work of its own on a stream: the vendor's handle of that stream, and
  /// a check to run, and let throw, while the engine waits. An empty check replaces the last one
  /// too.
  virtual void* native_stream(int /*stream*/) { return nullptr; }
  virtual void check_while_waiting(const std::function<void()>& /*check*/) {}
};

}  // namespace convoy
