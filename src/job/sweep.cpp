// The [sweep] table: lists of values by dotted key.
#include <set>

#include "convoy/base/hash.h"
#include "convoy/job/tables.h"

namespace convoy {
namespace {

constexpr size_t longest_point_name = 80;

/// TOML reads an unquoted dotted key as nested tables.
void flatten(const Tree& table, const std::string& prefix, Tree& axes) {
  for (const std::string& key : table.keys()) {
    const Tree& value = table.at(key);
    if (value.is(Tree::Kind::table)) {
      flatten(value, fmt::format("{}{}.", prefix, key), axes);
    } else if (std::ssize(axes.keys()) == input_limit::sweep_keys) {
      throw JobError(
          "{}: the [sweep] is over the limit of {} keys; set those with one value in the job",
          value.origin, input_limit::sweep_keys);
    } else {
      axes.set(prefix + key, value);
    }
  }
}

void check_axis(const Section& axes, const std::string& key,
                const std::vector<Override>& overrides) {
  const Tree& values = axes.raw(key);
  if (!contains(key, ".")) {
    axes.fail_at(key,
                 "unknown key '{}'; write max_running, max_queued, or a dotted key of the job, as "
                 "in optimizer.lr = [0.1, 0.01]",
                 key);
  }
  if (!values.is(Tree::Kind::list) || values.items().empty()) {
    axes.fail_at(key, "'{}' must list one or more values in [ ], found {}", key, values.describe());
  }
  if (key.starts_with("resources.")) {
    axes.fail_at(key,
                 "all points of a sweep share one request to the scheduler, so '{}' cannot be "
                 "swept; compare such choices with submit --probe",
                 key);
  }
  std::set<std::string> seen;
  for (const Tree& value : values.items()) {
    if (seen.insert(inline_toml(value)).second) continue;
    axes.fail_at(key, "'{}' has {} twice; keep one", key, inline_toml(value));
  }
  for (const Override& change : overrides) {
    if (change.key != key) continue;
    throw JobError("{}: the [sweep] varies that key; write --set 'sweep.{}=[{}]'", change.origin,
                   key, change.value);
  }
}

/// "lr-0.1_seed-2". Where that loses something, or is not in lower case, a hash keeps names apart.
std::string name_of_point(const Tree& values) {
  std::vector<std::string> parts;
  for (const std::string& key : values.keys()) {
    const Tree& value = values.at(key);
    parts.push_back(fmt::format("{}-{}", key.substr(key.rfind('.') + 1),
                                value.is(Tree::Kind::text) ? value.text() : inline_toml(value)));
  }
  const std::string whole = join(parts, "_");
  std::string name = lowercase(sanitised(whole, "._-")).substr(0, longest_point_name);
  if (name == whole) return name;
  Hasher hasher;
  hasher.add(to_json(values));
  return fmt::format("{}-{}", name, hasher.hex().substr(0, 8));
}

std::vector<SweepPoint> combine(const Section& section, const Tree& axes) {
  std::vector<SweepPoint> points{{"", Tree::table()}};
  for (const std::string& key : axes.keys()) {
    if (points.size() * axes.at(key).items().size() > input_limit::sweep_points) {
      section.fail_at(key, "the lists combine to more than {} points; split the sweep",
                      input_limit::sweep_points);
    }
    std::vector<SweepPoint> more;
    Expansion expansion;
    for (const SweepPoint& point : points) {
      for (const Tree& value : axes.at(key).items()) {
        more.emplace_back(point).values.set(key, value);
        expansion.count(more.back().values, section);
      }
    }
    points = std::move(more);
  }
  for (SweepPoint& point : points) point.name = name_of_point(point.values);
  return points;
}

}  // namespace

Sweep load_sweep(const Path& file, const std::vector<Override>& overrides) {
  Tree root = read_job_file(file);
  apply_overrides(root, overrides);
  if (!root.has("sweep")) return {};
  Section given = Section(root, "top level").section("sweep");
  Sweep sweep{.max_running = given.integer("max_running", any_count, 0),
              .max_queued = given.integer("max_queued", any_count, 0)};
  given.table().erase("max_running");
  given.table().erase("max_queued");

  Tree axes = Tree::table();
  axes.origin = given.table().origin;
  flatten(given.table(), "", axes);
  if (axes.keys().empty()) given.fail("it varies nothing; add a line like train.seed = [1, 2, 3]");
  const Section section(axes, "[sweep]");
  for (const std::string& key : axes.keys()) check_axis(section, key, overrides);
  sweep.points = combine(section, axes);
  return sweep;
}

std::vector<Override> overrides_of(const SweepPoint& point) {
  return transformed(point.values.keys(), [&](const std::string& key) {
    return Override{key, inline_toml(point.values.at(key)), point.values.at(key).origin};
  });
}

}  // namespace convoy
