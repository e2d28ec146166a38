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

  /// How many streams of compute it takes to keep the device busy.
  virtual int stream_count() const = 0;

  /// Zeroed memory that lives as long as the engine.
  virtual std::byte* reserve(int64_t bytes) = 0;

  /// Says how much a step uploads, so that the engine can stage a step's worth at a time.
  virtual void reserve_uploads(int64_t /*bytes_per_step*/) {}

  /// The result lives as long as the engine. No work may be pending.
  virtual const Sequence& prepare(std::span<const Command> commands) = 0;

  virtual void enqueue(int stream, const Sequence& sequence) = 0;

  /// The host's side of a copy must stay in place until end_step() or wait() returns.
  virtual void upload(int stream, std::byte* to, const void* from, int64_t bytes) = 0;

  /// Returns when the bytes have arrived.
  virtual void download(int stream, void* to, const std::byte* from, int64_t bytes) = 0;

  /// Makes later work on `then` follow all work so far on `first`.
  virtual void order(int first, int then) = 0;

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
