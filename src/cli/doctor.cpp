#include "convoy/session/doctor.h"
#include "commands.h"
#include "convoy/base/units.h"
#include "convoy/session/session.h"
#include "flags.h"

namespace convoy::cli {
namespace {

/// The first choice is the default.
std::string chosen(const Arguments& arguments, const std::string& name,
                   const std::vector<std::string>& choices) {
  if (!arguments.has(name)) return choices.front();
  const std::string& word = arguments.text(name);
  if (is_among(word, choices)) return word;
  throw InputError("--{} cannot be '{}'; {}", name, word, suggest(word, choices));
}

DoctorOptions read_doctor_options(const Arguments& arguments) {
  DoctorOptions options{.profile_file = arguments.text_or("save-profile"),
                        .debug_sync = arguments.has("debug-sync")};
  if (!arguments.has_operand()) {
    if (arguments.has("set") || arguments.has("point")) {
      throw InputError("--set and --point need a job, as in convoy doctor job.toml --point 1");
    }
    options.precision = chosen(arguments, "precision", {"fp32", "tf32", "bf16", "fp16"});
    options.device = {chosen(arguments, "device", {"auto", "cpu", "cuda"}),
                      static_cast<int>(arguments.integer("threads", 1, 1024, 0))};
    options.transport = chosen(arguments, "transport", {"auto", "nccl", "mpi"});
    return options;
  }
  if (const std::string& word = arguments.operand(); word == "cpu" || word == "cuda") {
    throw InputError("convoy doctor takes a job file; for the device, write --device {}", word);
  }
  std::vector<Override>& settings = options.job.emplace(read_job_options(arguments)).settings;
  if (arguments.has("precision")) {
    const std::string& precision = arguments.text("precision");
    settings.insert(settings.begin(),
                    {"train.precision", precision, fmt::format("--precision {}", precision)});
  }
  return options;
}

std::string format_library(const LibraryReport& library) {
  const auto& [name, built, loaded] = library.version;
  if (!library.problem.empty()) return fmt::format("  {:<8}{}\n", name, library.problem);
  if (built.empty()) return fmt::format("  {:<8}{}\n", name, loaded);
  return fmt::format("  {:<8}{} (built against {})\n", name, loaded, built);
}

std::string format_device(const DeviceFacts& facts) {
  if (!facts.gpu) return fmt::format("cpu, {}", count_of(facts.threads, "thread"));
  const GpuFacts& gpu = *facts.gpu;
  return fmt::format("GPU {} ({}, sm_{}, {}, {})", gpu.index, gpu.name, gpu.architecture,
                     format_bytes(gpu.total_bytes), gpu.uuid);
}

std::string format_rank(const RankReport& report) {
  std::string text =
      fmt::format("\nRank {} on {}, cores {}: {}\nSelf-test in {}: {}\n", report.rank, report.host,
                  report.cores, format_device(report.facts), report.precision,
                  report.self_test.at("summary").text());
  const Tree& test = report.convolutions;
  if (test.is(Tree::Kind::null)) return text;
  return fmt::format("{}The job's convolutions: {}\n", text,
                     test.at("cases").items().empty() ? "it has none" : test.at("summary").text());
}

std::string format_findings(const DoctorResult& result) {
  std::string text = "Versions\n";
  for (const LibraryReport& library : result.libraries) text += format_library(library);
  for (const RankReport& report : result.ranks) text += format_rank(report);
  if (result.failure) return text + "\nA check FAILED.\n";
  return fmt::format("{}\nCollectives: {}\n\nAll checks passed.\n", text, result.collectives);
}

void run_doctor(const Arguments& arguments, Session& session) {
  const DoctorResult result = doctor(session, read_doctor_options(arguments));
  if (session.is_first()) arguments.print(to_tree(result), format_findings(result));
  if (result.failure) std::rethrow_exception(result.failure);
}

}  // namespace

Command doctor_command() {
  return {
      .name = "doctor",
      .operand = "[JOB]",
      .summary = "Show versions, and test the devices and a job's convolutions, also under mpirun",
      .example = "mpirun -np 4 convoy doctor job.toml --device cuda",
      .options = {{"device", "NAME", "auto, cpu or cuda"},
                  {"precision", "NAME", "fp32, tf32, bf16 or fp16 (default: the job's, or fp32)"},
                  {"transport", "NAME", "between GPUs: nccl (the default), or mpi"},
                  {"threads", "N", "threads per rank (default: its share of the cores)"},
                  {"set", "KEY=VALUE", "override a key of the job; repeatable", true},
                  {"point", "N", "the Nth point of the job's [sweep]"},
                  {"save-profile", "FILE", "write cuDNN's description of the GPU, as JSON"},
                  {"debug-sync", "", "wait for the GPU after each op, to name one that faults"}},
      .run_on_ranks = run_doctor};
}

}  // namespace convoy::cli
