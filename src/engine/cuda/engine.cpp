#include <deque>
#include <optional>
#include <set>
#include <utility>

#include "convoy/base/units.h"
#include "convoy/device/communicator.h"
#include "launcher.h"
#include "recording.h"
#include "streams.h"

namespace convoy::cuda {
namespace {

/// What a library chooses its kernels by.
using LibraryCall = std::pair<std::vector<int64_t>, ConvShape>;

/// Nothing for convoy's own kernels, which are loaded by the time that they are prepared.
std::optional<LibraryCall> library_call_of(const Command& command, bool tf32) {
  const auto number = [](auto value) { return static_cast<int64_t>(value); };
  if (const auto* conv = std::get_if<ConvCommand>(&command)) {
    if (has_own_gpu_kernel(conv->shape, tf32)) return std::nullopt;
    return LibraryCall{{number(conv->pass), conv->alignment}, conv->shape};
  }
  const auto* gemm = std::get_if<GemmCommand>(&command);
  if (gemm == nullptr) return std::nullopt;
  const auto misalignment = [&](const void* start) {
    return number(reinterpret_cast<uintptr_t>(start) % arena_alignment);
  };
  return LibraryCall{
      {gemm->m, gemm->n, gemm->k, number(gemm->transpose_a), number(gemm->transpose_b),
       number(gemm->factor_type), number(gemm->result_type), misalignment(gemm->a),
       misalignment(gemm->b), misalignment(gemm->c), gemm->a_row(), gemm->b_row(), gemm->c_row(),
       gemm->batch, gemm->a_strides.batch, gemm->b_strides.batch, gemm->c_strides.batch,
       number(gemm->adds)},
      {}};
}

struct CudaSequence : Sequence {
  struct Item {
    Launch launch;
    std::string label;
    std::optional<LibraryCall> library_call;
  };
  std::vector<Item> items;
  mutable std::optional<Recording> recording;
};

Error labelled(const std::string& label, const Error& error) {
  return label.empty() ? error : Error(error.status(), "{}: {}", label, error.what());
}

class GpuEngine : public CudaEngine {
 public:
  GpuEngine(const GpuInfo& gpu, const CudaOptions& options)
      : gpu_(gpu),
        tf32_(options.tf32),
        debug_sync_(options.debug_sync),
        uses_graphs_(options.graphs && !options.debug_sync),
        warn_(options.warn),
        streams_(options.timeout_seconds),
        launcher_(gpu, options) {}

  ~GpuEngine() override { streams_.drain(); }
  GpuEngine(const GpuEngine&) = delete;
  GpuEngine& operator=(const GpuEngine&) = delete;

  const DeviceModel& model() const override { return cuda_model(); }
  int stream_count() const override { return 1; }
  std::string device_profile() const override { return launcher_.device_profile(); }
  bool fuses_attention() const override { return launcher_.fuses_attention(); }

  ConvChoice choice_for(const ConvCommand& command) override {
    return launcher_.choice_for(command);
  }

  int64_t free_bytes() const override { return free_gpu_bytes(); }

  std::byte* reserve(int64_t bytes) override {
    const int64_t free = free_bytes();
    if (bytes > free - gpu_library_reserve_bytes) {
      throw out_of_gpu_memory(
          fmt::format("the job needs {}, and {} for libraries, but the {} has {} free of {}",
                      format_bytes(bytes), format_bytes(gpu_library_reserve_bytes), gpu_.name,
                      format_bytes(free), format_bytes(gpu_.total_bytes)));
    }
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), "allocating the job's memory");
    allocations_.emplace_back(memory);
    check(cudaMemsetAsync(memory, 0, bytes, streams_.get(0)), "clearing the job's memory");
    streams_.wait(0);
    return static_cast<std::byte*>(memory);
  }

  std::byte* reserve_upload_area(int64_t bytes) override {
    return streams_.reserve_upload_area(bytes);
  }

  std::byte* reserve_spill_area(int64_t bytes) override {
    return streams_.reserve_spill_area(bytes);
  }

  void reserve_marks(int count) override { streams_.reserve_marks(count); }

  void reserve_recordings(int64_t launches) override {
    if (uses_graphs_) launches_to_record_ += launches;
  }

  const Sequence& prepare(std::span<const Command> commands) override {
    CudaSequence& sequence = sequences_.emplace_back();
    for (size_t i = 0; i < commands.size(); ++i) {
      const Command& command = commands[i];
      try {
        Launch launch = launcher_.prepare(command);
        if (!launch) continue;
        sequence.items.push_back(
            {std::move(launch), command.label, library_call_of(command, tf32_)});
        i += replaced_commands(command);
      } catch (const Error& error) {
        throw labelled(command.label, error);
      }
    }
    return sequence;
  }

  /// A library loads code and may allocate in its first call of a kind. That is forbidden while a
  /// graph is recorded, and beside an exchange it could wait with no deadline.
  void rehearse(int stream, const Sequence& sequence) override {
    const auto& own = static_cast<const CudaSequence&>(sequence);
    for (const auto& item : own.items) {
      if (item.library_call && rehearsed_.insert(*item.library_call).second) run(stream, item);
    }
    const int64_t launches = std::ssize(own.items);
    if (launches > 1 && launches <= launches_to_record_) record(stream, own);
    with_hint([&] { streams_.wait(stream); });
  }

  void enqueue(int stream, const Sequence& sequence) override {
    const auto& own = static_cast<const CudaSequence&>(sequence);
    if (own.recording) {
      return with_hint([&] {
        own.recording->replay(streams_.get(stream));
        streams_.count_work(stream, std::ssize(own.items));
      });
    }
    for (const auto& item : own.items) run(stream, item);
  }

  void upload(int stream, std::byte* to, const void* from, int64_t bytes) override {
    with_hint([&] { streams_.upload(stream, to, from, bytes); });
  }

  void download(int stream, void* to, const std::byte* from, int64_t bytes) override {
    with_hint([&] { streams_.download(stream, to, from, bytes); });
  }

  void copy(int stream, std::byte* to, const std::byte* from, int64_t bytes) override {
    with_hint([&] { streams_.copy(stream, to, from, bytes); });
  }

  void order(int first, int then) override {
    with_hint([&] { streams_.order(first, then); });
  }

  void set_mark(int stream, int mark) override {
    with_hint([&] { streams_.set_mark(stream, mark); });
  }

  void follow_mark(int stream, int mark) override {
    with_hint([&] { streams_.follow_mark(stream, mark); });
  }

  void end_step() override {
    with_hint([&] { streams_.turn(); });
  }

  void wait() override {
    with_hint([&] { streams_.wait_for_all(); });
  }

  void* native_stream(int stream) override { return streams_.lend(stream); }

  void check_while_waiting(const std::function<void()>& check) override {
    streams_.check_while_waiting(check);
  }

 private:
  bool has_faulted() const {
    const cudaError_t state = cudaStreamQuery(streams_.get(0));
    return state != cudaSuccess && state != cudaErrorNotReady;
  }

  /// A refusal is this command's own. A fault is more likely some earlier command's.
  void launch(int stream, const CudaSequence::Item& item) {
    try {
      item.launch(streams_.get(stream));
    } catch (const Error& error) {
      if (has_faulted()) throw;
      throw labelled(item.label, error);
    }
  }

  void run(int stream, const CudaSequence::Item& item) {
    if (debug_sync_) return run_alone(stream, item);
    with_hint([&] {
      launch(stream, item);
      streams_.count_work(stream);
    });
  }

  /// Graphs change no result, so where the driver or a library refuses one, the job goes on
  /// without.
  void record(int stream, const CudaSequence& sequence) {
    // After this a failure can only be the recording's own.
    wait();
    cudaStream_t handle = streams_.get(stream);
    try {
      sequence.recording.emplace(handle, [&] {
        for (const auto& item : sequence.items) item.launch(handle);
      });
      launches_to_record_ -= std::ssize(sequence.items);
    } catch (const Error& error) {
      cudaGetLastError();  // Libraries would take the error that is left for their own.
      launches_to_record_ = 0;
      if (warn_ != nullptr)
        warn_(fmt::format("going on without further CUDA graphs, since {}", error.what()));
    }
  }

  /// With nothing else running, a fault can only be this command's.
  void run_alone(int stream, const CudaSequence::Item& item) {
    streams_.wait_for_all();
    try {
      item.launch(streams_.get(stream));
      streams_.wait(stream);
    } catch (const RankFailure&) {
      throw;
    } catch (const Error& error) {
      throw labelled(item.label, error);
    }
  }

  /// A kernel's fault surfaces in whichever call comes next, and then in all of them.
  template <class Work>
  void with_hint(Work work) {
    try {
      work();
    } catch (const Error& error) {
      if (debug_sync_ || !has_faulted()) throw;
      throw Error("{}; run it again with --debug-sync to find the layer", error.what());
    }
  }

  GpuInfo gpu_;
  bool tf32_;
  bool debug_sync_;
  bool uses_graphs_;
  decltype(CudaOptions::warn) warn_;
  int64_t launches_to_record_ = 0;
  std::set<LibraryCall> rehearsed_;
  std::vector<Owned<void*, cudaFree>> allocations_;
  Streams streams_;
  Launcher launcher_;
  std::deque<CudaSequence> sequences_;
};

}  // namespace

std::unique_ptr<CudaEngine> make_engine(const GpuInfo& gpu, const CudaOptions& options) {
  return std::make_unique<GpuEngine>(gpu, options);
}

}  // namespace convoy::cuda
