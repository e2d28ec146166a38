#include <sys/mman.h>

#include <algorithm>
#include <deque>

#include "convoy/base/error.h"
#include "convoy/base/subprocess.h"
#include "convoy/base/units.h"
#include "convoy/device/custom_kernels.h"
#include "convoy/engine/cpu.h"
#include "kernel_table.h"
#include "scheduler.h"
#include "toolkit.h"

namespace convoy {
namespace cpu {
namespace {

struct InstructionSet {
  const char* name;
  const CompiledKernel* kernels;
  CompiledFunctor::CpuTable CompiledFunctor::*functor_table;

  const CompiledKernel& kernel(std::string_view wanted) const {
    const CustomKernel* custom = find_custom_kernel(custom_kernels(), wanted);
    if (custom == nullptr) return find_kernel(kernels, wanted);
    return (custom->functor->*functor_table)()[custom->index];
  }
};

std::vector<InstructionSet> usable_instruction_sets() {
  std::vector<InstructionSet> sets;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    sets.push_back({"avx512", avx512_kernels(), &CompiledFunctor::avx512});
  }
  if (__builtin_cpu_supports("avx2"))
    sets.push_back({"avx2", avx2_kernels(), &CompiledFunctor::avx2});
#endif
  sets.push_back({"baseline", baseline_kernels(), &CompiledFunctor::baseline});
  return sets;
}

InstructionSet kernels_for(const std::string& name) {
  for (const InstructionSet& set : usable_instruction_sets()) {
    if (name.empty() || name == set.name) return set;
  }
  throw InputError("this processor cannot run '{}' kernels; it has {}", name,
                   join(cpu_instruction_sets()));
}

/// Zeroed memory. Pages are first touched by the threads that use them, and so lie near those.
class Arena {
 public:
  explicit Arena(int64_t bytes)
      : bytes_(std::max<int64_t>(bytes, 1)),
        start_(mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    if (start_ == MAP_FAILED) {
      throw Error(ExitStatus::does_not_fit,
                  "cannot allocate the planned {} of RAM; ask for more memory, or lower "
                  "micro_batch or --threads",
                  format_bytes(bytes));
    }
    madvise(start_, bytes_, MADV_HUGEPAGE);  // only a hint
  }
  ~Arena() { munmap(start_, bytes_); }
  Arena(const Arena&) = delete;
  Arena& operator=(const Arena&) = delete;

  std::byte* data() const { return static_cast<std::byte*>(start_); }

 private:
  int64_t bytes_;
  void* start_;
};

struct CpuSequence : Sequence {
  Stages stages;
};

class CpuEngine : public Engine {
 public:
  CpuEngine(int threads, const InstructionSet& set, Denormals denormals)
      : threads_(threads),
        set_(set),
        toolkit_(threads, set.kernels, products_for(set.name)),
        scheduler_(threads, denormals) {}

  const DeviceModel& model() const override { return cpu_model(); }
  int stream_count() const override { return threads_; }

  std::byte* reserve(int64_t bytes) override { return arenas_.emplace_back(bytes).data(); }

  const Sequence& prepare(std::span<const Command> commands) override {
    Stages& stages = sequences_.emplace_back().stages;
    for (size_t i = 0; i < commands.size(); ++i) {
      std::visit([&](const auto& kind) { add(kind, stages); }, commands[i]);
      if (takes_fused_form(commands[i], toolkit_)) i += replaced_commands(commands[i]);
    }
    return sequences_.back();
  }

  void enqueue(int stream, const Sequence& sequence) override {
    scheduler_.push(queue_of(stream),
                    {.stages = &static_cast<const CpuSequence&>(sequence).stages});
  }

  void upload(int stream, std::byte* to, const void* from, int64_t bytes) override {
    scheduler_.push(queue_of(stream), {.to = to, .from = from, .bytes = bytes});
  }

  void download(int stream, void* to, const std::byte* from, int64_t bytes) override {
    upload(stream, static_cast<std::byte*>(to), from, bytes);
    scheduler_.drain();
  }

  void order(int first, int then) override {
    if (queue_of(first) != queue_of(then)) scheduler_.drain();
  }

  void end_step() override { scheduler_.drain(); }
  void wait() override { scheduler_.drain(); }

 private:
  static int queue_of(int stream) { return std::max(stream, 0); }

  template <class Kind>
  void add(const Kind& command, Stages& stages) {
    if constexpr (requires { command.kernel; }) {
      add_stages(command, set_.kernel(command.kernel), stages);
    } else {
      add_stages(command, toolkit_, stages);
    }
  }

  /// A CPU has no launches to save, and runs the commands that a scan would replace.
  static void add(const ScanCommand& /*command*/, Stages& /*stages*/) {}

  int threads_;
  InstructionSet set_;
  std::deque<Arena> arenas_;
  Toolkit toolkit_;
  std::deque<CpuSequence> sequences_;
  Scheduler scheduler_;  // last, so that its threads end before what they use
};

}  // namespace

const ProductKernels* products_for([[maybe_unused]] std::string_view instruction_set) {
  const std::string chosen = environment("CONVOY_CPU_PRODUCTS");
  if (chosen == "onednn") return nullptr;
  if (!chosen.empty()) {
    throw InputError("CONVOY_CPU_PRODUCTS is '{}'; unset it, or use onednn", chosen);
  }
#ifdef __x86_64__
  const std::string_view best = usable_instruction_sets()[0].name;
  if (best == "baseline" || !__builtin_cpu_supports("fma")) return nullptr;
  return best == "avx512" && instruction_set != "avx2" ? avx512_products() : avx2_products();
#else
  return nullptr;
#endif
}

}  // namespace cpu

std::vector<std::string> cpu_instruction_sets() {
  return transformed(cpu::usable_instruction_sets(),
                     [](const auto& set) { return std::string(set.name); });
}

std::unique_ptr<Engine> make_cpu_engine(int threads, const std::string& instruction_set) {
  ensure(threads > 0, "an engine has a thread");
  return std::make_unique<cpu::CpuEngine>(threads, cpu::kernels_for(instruction_set),
                                          cpu::Denormals::flushed);
}

std::unique_ptr<Engine> make_host_engine(int threads) {
  ensure(threads > 0, "an engine has a thread");
  return std::make_unique<cpu::CpuEngine>(threads, cpu::kernels_for(""), cpu::Denormals::kept);
}

}  // namespace convoy
