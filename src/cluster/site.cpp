#include "convoy/cluster/site.h"

#include <algorithm>
#include <cmath>

#include "convoy/base/input_limits.h"
#include "convoy/job/section.h"
#include "directives.h"

namespace convoy {
namespace {

constexpr int64_t site_format_version = 1;

/// Where the placeholder that starts at `open` ends, if one does: "{name}", but not "${name}".
size_t closing_brace(const std::string& text, size_t open) {
  if (text[open] != '{' || (open > 0 && text[open - 1] == '$')) return std::string::npos;
  const size_t next = text.find_first_of("{}", open + 1);
  return next != std::string::npos && text[next] == '}' ? next : std::string::npos;
}

std::vector<std::string> placeholders_in(const std::string& text) {
  std::vector<std::string> names;
  for (size_t open = text.find('{'); open != std::string::npos; open = text.find('{', open + 1)) {
    const size_t close = closing_brace(text, open);
    if (close == std::string::npos) continue;
    const std::string name = text.substr(open + 1, close - open - 1);
    if (!name.empty() && has_only(name, "_")) names.push_back(name);
  }
  return names;
}

/// Text from a web page can hold no-break spaces, which a shell takes for letters.
std::vector<std::string> read_shell_text(Section& section, const char* key) {
  std::vector<std::string> texts = section.texts(key);
  if (contains(join(texts), "\xc2\xa0")) {
    section.fail_at(key,
                    "'{}' holds a no-break space, which a shell does not take for "
                    "a space; replace it with an ordinary one",
                    key);
  }
  return texts;
}

std::vector<std::string> read_lines(Section& section, const char* key) {
  std::vector<std::string> lines = read_shell_text(section, key);
  if (std::ranges::any_of(lines, has_control_character)) {
    section.fail_at(key,
                    "'{}' holds a line break or another control character; give "
                    "each line as an item of its own",
                    key);
  }
  return lines;
}

std::vector<std::string> read_templates(Section& section, const char* key,
                                        const std::vector<std::string>& known) {
  std::vector<std::string> lines = read_lines(section, key);
  for (const std::string& name : placeholders_in(join(lines))) {
    if (is_among(name, known)) continue;
    section.fail_at(key, "unknown placeholder {{{}}}; {}", name, suggest(name, known));
  }
  return lines;
}

/// A command's words are a list, or else one string with spaces between them.
std::vector<std::string> split_lone_text(const Section& section, const char* key,
                                         std::vector<std::string> items) {
  std::error_code absent;
  if (!section.has(key, Tree::Kind::text) || std::filesystem::exists(items[0], absent))
    return items;
  items = split(items[0], ' ');
  std::erase(items, "");
  return items;
}

/// An item may hold several names, as they would follow `module load`, and those two words too.
std::vector<std::string> read_modules(Section& section) {
  std::vector<std::string> names;
  for (const std::string& line : read_lines(section, "modules")) {
    std::vector<std::string> words = split(replace_all(line, ",", " "), ' ');
    std::erase(words, "");
    const bool is_command = words.size() > 2 && words[0] == "module" && words[1] == "load";
    names.insert(names.end(), words.begin() + (is_command ? 2 : 0), words.end());
  }
  return names;
}

/// A scheduler may pass over a directive that is no option, such as one of another scheduler.
std::vector<std::string> read_directives(Section& section, const char* key,
                                         const std::string& scheduler) {
  const std::string prefix = directive_prefix(scheduler);
  std::vector<std::string> lines = read_templates(section, key, directive_placeholders());
  for (const std::string& line : lines) {
    if (trim(line).starts_with('-') || trim(line).starts_with(prefix)) continue;
    section.fail_at(
        key, "'{}' holds {}, which is no option for a {}line; start it with a plain hyphen, -", key,
        to_json(line), prefix);
  }
  return lines;
}

/// Accounts are often numbers.
std::string read_name(Section& section, const char* key) {
  if (!section.has(key)) return "";
  std::string name = section.has(key, Tree::Kind::integer)
                         ? fmt::to_string(section.raw(key).integer())
                         : section.text(key);
  if (!has_only(name, directive_word_marks)) {
    section.fail_at(key,
                    "'{}' is {}, which a directive cannot hold; use only letters, digits and {}",
                    key, to_json(name), directive_word_marks);
  }
  return name;
}

int read_count(Section& section, const char* key, int fallback = 0) {
  return section.has(key) ? static_cast<int>(section.integer(key, {1, 1e6})) : fallback;
}

std::vector<std::string> read_required(Section& section) {
  const std::vector<std::string> choices{"queue", "account"};
  std::vector<std::string> keys = section.texts("required");
  for (const std::string& key : keys) {
    if (is_among(key, choices)) continue;
    section.fail_at("required", "'required' cannot hold '{}'; {}", key, suggest(key, choices));
  }
  return keys;
}

/// Only the compute node can expand its variables. A relative folder would lie in the run's own.
std::string read_scratch(Section& section) {
  read_lines(section, "scratch");  // This refuses characters that do not show.
  std::string folder(trim(section.text("scratch", "")));
  if (!folder.empty() && !folder.starts_with('/') && !folder.starts_with('$')) {
    section.fail_at("scratch",
                    "'scratch' is {}; give a folder on a compute node's own disk, such as "
                    "\"/local/scratch\" or \"$TMPDIR\"",
                    to_json(folder));
  }
  return folder;
}

void read_walltimes(Section& root, Site& site) {
  if (root.has("min_walltime")) site.min_walltime = read_seconds(root, "min_walltime");
  if (root.has("max_walltime")) site.max_walltime = read_seconds(root, "max_walltime");
  if (site.max_walltime > 0 && site.min_walltime > site.max_walltime) {
    root.fail_at("min_walltime", "'min_walltime' is {}, but 'max_walltime' is only {}",
                 format_walltime(std::llround(site.min_walltime)),
                 format_walltime(std::llround(site.max_walltime)));
  }
}

void read_limits(Section& root, Site& site) {
  read_walltimes(root, site);
  site.max_nodes = read_count(root, "max_nodes");
  site.node_cores = read_count(root, "node_cores");
  if (root.has("node_memory")) site.node_memory = read_bytes(root, "node_memory");
  if (root.has("request_memory")) site.request_memory = root.flag("request_memory", true);
  if (root.has("node_scratch")) site.node_scratch = read_bytes(root, "node_scratch");
  if (root.has("node_gpus")) site.node_gpus = root.integer("node_gpus", {0, 1024});
  if (root.has("gpu_memory")) site.gpu_memory = read_bytes(root, "gpu_memory");
  site.gpu_type = read_name(root, "gpu_type");
  if (root.has("gpu_architecture")) {
    site.gpu_architecture = static_cast<int>(root.integer("gpu_architecture", {30, 999}));
  }
  site.cores_per_gpu = read_count(root, "cores_per_gpu");
}

void read_script_parts(Section& root, Site& site) {
  site.modules = read_modules(root);
  site.setup = read_shell_text(root, "setup");
  site.wrapper = join(read_lines(root, "wrapper"), " ");
  site.scratch = read_scratch(root);
  site.scratch_resources = read_directives(root, "scratch_resources", site.scheduler);
  site.directives = read_directives(root, "directives", site.scheduler);
  site.resources = read_directives(root, "resources", site.scheduler);
  site.gpu_resources = read_directives(root, "gpu_resources", site.scheduler);
  std::vector<std::string> known = directive_placeholders();
  if (site.scheduler != "slurm") known.emplace_back("hostfile");
  site.launcher = join(read_templates(root, "launcher", known), " ");
}

void read_chaining(Section& root, Site& site) {
  const bool is_slurm = site.scheduler == "slurm";
  site.submit_command = split_lone_text(root, "submit_command", read_lines(root, "submit_command"));
  if (site.submit_command.empty()) {
    site.submit_command = is_slurm ? std::vector<std::string>{"sbatch", "--parsable"}
                                   : std::vector<std::string>{"qsub"};
  }
  site.dependency =
      split_lone_text(root, "dependency", read_templates(root, "dependency", {"job"}));
  site.successors =
      root.choice("successors", {"inside", "advance", "none"}, is_slurm ? "inside" : "advance");
  site.max_jobs = read_count(root, "max_jobs", 50);
  site.max_queued = read_count(root, "max_queued");
  site.max_array = read_count(root, "max_array");
}

/// `site_keys` are those of the profile itself, which end up here if they follow [rates].
Rates read_rates(Section section, const std::vector<std::string>& site_keys) {
  Rates rates;
  const std::vector<std::tuple<std::string, double*, double>> keys{
      {"cpu_gflops", &rates.cpu_flops, 1e9},
      {"cpu_gbps", &rates.cpu_bandwidth, 1e9},
      {"gpu_gflops", &rates.gpu_flops, 1e9},
      {"gpu_half_gflops", &rates.gpu_half_flops, 1e9},
      {"gpu_gbps", &rates.gpu_bandwidth, 1e9},
      {"network_gbps", &rates.network_bandwidth, 1e9},
      {"network_latency_us", &rates.network_latency, 1e-6},
      {"node_gbps", &rates.node_bandwidth, 1e9},
      {"node_latency_us", &rates.node_latency, 1e-6},
      {"disk_gbps", &rates.disk_bandwidth, 1e9},
      {"disk_latency_us", &rates.disk_latency, 1e-6},
      {"scratch_gbps", &rates.scratch_bandwidth, 1e9},
      {"link_gbps", &rates.link_bandwidth, 1e9}};
  for (const std::string& key : site_keys) {
    if (section.has(key))
      section.fail_at(key, "'{}' is not one of the rates; move it above [rates]", key);
  }
  section.allow(transformed(keys, [](const auto& key) { return std::get<0>(key); }));
  // A profile that gives one rate of arithmetic means it for every precision.
  if (section.has("gpu_gflops"))
    rates.gpu_half_flops = 1e9 * section.real("gpu_gflops", {1e-6, 1e9});
  for (const auto& [name, rate, unit] : keys)
    *rate = unit * section.real(name, {1e-6, 1e9}, *rate / unit);
  return rates;
}

Site read_site(Tree table, const Path& file) {
  Section root(table, "the site profile");
  const int64_t version = root.integer("format_version", positive_count, site_format_version);
  if (version > site_format_version) {
    throw NewerFormatError(file, "profile", version, site_format_version);
  }
  const std::vector<std::string> keys{
      "format_version", "name",           "scheduler",        "queue",
      "gpu_queue",      "account",        "run_root",         "max_walltime",
      "max_nodes",      "node_cores",     "node_memory",      "node_gpus",
      "gpu_memory",     "gpu_type",       "gpu_architecture", "cores_per_gpu",
      "modules",        "setup",          "launcher",         "directives",
      "resources",      "gpu_resources",  "dependency",       "successors",
      "submit_command", "max_jobs",       "max_queued",       "max_array",
      "min_walltime",   "wrapper",        "scratch",          "scratch_resources",
      "required",       "request_memory", "node_scratch",     "rates"};
  root.allow(keys);
  Site site{.name = sanitised(root.text("name", file.stem().string()), "._-"),
            .scheduler = root.choice("scheduler", {"torque", "pbspro", "slurm"}),
            .queue = read_name(root, "queue"),
            .gpu_queue = read_name(root, "gpu_queue"),
            .account = read_name(root, "account"),
            .required = read_required(root)};
  if (root.has("run_root")) site.run_root = read_path(root, "run_root", file.parent_path());
  read_limits(root, site);
  read_script_parts(root, site);
  read_chaining(root, site);
  site.rates = read_rates(root.section("rates"), keys);
  return site;
}

Tree shipped_profiles() {
  return Tree::table({
#include "profiles.inc"
  });
}

}  // namespace

std::vector<std::string> shipped_profile_names() {
  return shipped_profiles().keys();
}

std::string shipped_profile(const std::string& name) {
  if (const Tree all = shipped_profiles(); all.has(name)) return all.at(name).text();
  throw InputError(
      "no site profile is shipped as '{}'; {} Give a file of your own with its path, as in "
      "./{}.toml",
      name, suggest(name, shipped_profile_names()), name);
}

Site load_site(const std::string& site, const std::vector<Override>& overrides) {
  const bool is_shipped = has_only(site, "-_");
  const Path file = is_shipped ? fmt::format("pbs/{}.toml", site) : site;
  Tree table = parse_toml(
      is_shipped ? shipped_profile(site) : read_file(file, input_limit::toml_file_bytes), file);
  for (const Override& change : overrides) {
    if (!change.key.starts_with("rates.")) {
      table.set(change.key, value_of(change));
      continue;
    }
    Section rates = Section(table, "the site profile").section("rates");
    rates.table().set(change.key.substr(change.key.find('.') + 1), value_of(change));
  }
  return read_site(std::move(table), file);
}

Path default_site_file() {
  const std::string config = environment("XDG_CONFIG_HOME");
  return (config.empty() ? Path(environment("HOME")) / ".config" : Path(config)) / "convoy" /
         "site.toml";
}

std::string fill_placeholders(const std::string& text, const Tree& values) {
  std::string filled;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t close = closing_brace(text, at);
    const std::string name = close != std::string::npos ? text.substr(at + 1, close - at - 1) : "";
    const Tree* value = values.find(name);
    if (value == nullptr) {
      filled += text[at];
      continue;
    }
    const std::string word = value->is(Tree::Kind::text) ? value->text() : to_json(*value);
    if (word.empty()) {
      throw InputError(
          "the site profile's line '{0}' needs a value for {1}; add it to the profile, or pass "
          "--set site.{1}=...",
          text, name);
    }
    filled += word;
    at = close;
  }
  return filled;
}

}  // namespace convoy
