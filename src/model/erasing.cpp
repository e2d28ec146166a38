#include "erasing.h"

#include "augment.h"
#include "convoy/ops/erasing.h"

namespace convoy {
namespace {

/// Nothing for "random".
std::optional<double> read_erased_value(Section& table) {
  if (!table.has("value", Tree::Kind::text)) return table.real("value", {-1e9, 1e9}, 0);
  table.choice("value", {"random"});
  return std::nullopt;
}

}  // namespace

ValueId add_erasing(Builder& builder, JobSpec& job, ValueId images) {
  Section augment = job.section("data").section("augment");
  if (!builder.is_training() || !augment.has("erasing")) return images;
  Section table = transform_table(augment, "erasing", "p = 0.25");
  table.allow({"p", "scale", "ratio", "value"});
  const ops::Erasing erasing{.probability = table.real("p", unit_range, 0.5),
                             .scale = read_interval(table, "scale", unit_range, {0.02, 0.33}),
                             .ratio = read_interval(table, "ratio", {1e-3, 1e3}, {0.3, 3.3}),
                             .value = read_erased_value(table),
                             .key = builder.random_key("data/augment/erasing"),
                             .noise_key = builder.random_key("data/augment/erasing/values")};
  try {
    return builder.apply(ops::erase(erasing), {images, builder.slot_info()});
  } catch (const InputError& error) {
    augment.fail_at("erasing", error.what());
  }
}

void refuse_erasing(JobSpec& job, const char* reason) {
  const Section augment = job.section("data").section("augment");
  if (!augment.has("erasing")) return;
  augment.fail_at("erasing", "'erasing' does not suit the task \"{}\", since {}; remove it",
                  job.task.type, reason);
}

}  // namespace convoy
