// F.pad in all its modes.
#include <algorithm>

#include "layers.h"

namespace convoy::aten {
namespace {

/// What one axis gains at its ends. A negative number crops.
struct AxisPadding {
  int64_t axis;
  int64_t before;
  int64_t after;
};

/// PyTorch lists pairs from the last axis on. This leaves out the axes that stay as they are.
std::vector<AxisPadding> read_paddings(const Tensor& x, const Shape& amounts) {
  const auto is_sound = [](int64_t amount) { return amount >= -INT32_MAX && amount <= INT32_MAX; };
  if (amounts.size() % 2 != 0 || amounts.size() > 2 * x.rank() ||
      !std::ranges::all_of(amounts, is_sound)) {
    throw InputError("its padding of {} does not suit its input of {}", format_shape(amounts),
                     format_shape(x.shape()));
  }
  std::vector<AxisPadding> paddings;
  for (int64_t i = 0; i < std::ssize(amounts); i += 2) {
    if (amounts[i] == 0 && amounts[i + 1] == 0) continue;
    paddings.push_back({static_cast<int64_t>(x.axis(-1 - i / 2)), amounts[i], amounts[i + 1]});
  }
  return paddings;
}

/// Applies the negative amounts, and leaves 0 in their place.
Tensor crop_by(Tensor x, std::vector<AxisPadding>& paddings) {
  for (auto& [axis, before, after] : paddings) {
    const Range kept{std::max<int64_t>(-before, 0), x.size(axis) + std::min<int64_t>(after, 0)};
    if (kept.end < kept.begin)
      throw InputError("it crops more than an axis of {} has", x.size(axis));
    if (kept.size() < x.size(axis)) x = slice(x, axis, kept);
    before = std::max<int64_t>(before, 0);
    after = std::max<int64_t>(after, 0);
  }
  std::erase_if(paddings, [](const AxisPadding& p) { return p.before + p.after == 0; });
  return x;
}

Tensor pad_with_constant(Tensor x, std::vector<AxisPadding> paddings, double value) {
  x = crop_by(x, paddings);
  for (const AxisPadding& padding : paddings) {
    const auto border = [&](int64_t extent) {
      Shape shape = x.shape();
      shape[padding.axis] = extent;
      return to(full(shape, value), x.scalar());
    };
    x = value == 0 ? pad(x, padding.axis, padding.before, padding.after)
                   : concat({border(padding.before), x, border(padding.after)}, padding.axis);
  }
  return x;
}

/// Which element of an axis of `extent` a position shows, which may lie outside the axis.
using PaddingSource = int64_t (*)(int64_t position, int64_t extent);

int64_t reflected_source(int64_t position, int64_t extent) {
  return position < extent ? std::abs(position) : 2 * (extent - 1) - position;
}

int64_t replicated_source(int64_t position, int64_t extent) {
  return std::max<int64_t>(std::min(position, extent - 1), 0);
}

int64_t wrapped_source(int64_t position, int64_t extent) {
  if (position < 0) return position + extent;
  return position < extent ? position : position - extent;
}

Tensor pad_with_copies(Builder& builder, Tensor x, const std::vector<AxisPadding>& paddings,
                       PaddingSource source_of) {
  for (const AxisPadding& padding : paddings) {
    const int64_t extent = x.size(padding.axis);
    const ops::Taps taps = make_taps(padding.before + extent + padding.after, [&](int64_t i) {
      const int64_t source = source_of(i - padding.before, extent);
      if (source >= 0 && source < extent) return std::vector<ops::Tap>{{source}};
      throw InputError("its padding is too wide for an axis of {}", extent);
    });
    if (x.is_constant() || x.scalar() != Scalar::real) {
      const auto position = [](const auto& row) { return static_cast<double>(row[0].position); };
      x = index_select(x, padding.axis,
                       Tensor({std::ssize(taps)}, transformed(taps, position), Scalar::integer));
    } else {
      x = resample(builder, x, padding.axis, taps);
    }
  }
  return x;
}

Results import_pad(const Call& call, const char* amounts, const std::string& mode) {
  Tensor x = call.tensor("self");
  std::vector<AxisPadding> paddings = read_paddings(x, call.integers(amounts));
  if (mode == "constant") return pad_with_constant(x, paddings, call.real("value", 0));
  if (mode == "reflect") return pad_with_copies(call.builder(), x, paddings, reflected_source);
  if (mode == "replicate") return pad_with_copies(call.builder(), x, paddings, replicated_source);
  if (mode != "circular") throw InputError("it has the unknown mode '{}'", mode);
  x = crop_by(x, paddings);
  return pad_with_copies(call.builder(), x, paddings, wrapped_source);
}

}  // namespace

Rows padding_rows() {
  Rows rows{
      {"pad",
       [](const Call& call) { return import_pad(call, "pad", call.text("mode", "constant")); }},
      {"constant_pad_nd", [](const Call& call) { return import_pad(call, "pad", "constant"); }}};
  for (const int axes : {1, 2, 3}) {
    rows.push_back({fmt::format("reflection_pad{}d", axes),
                    [](const Call& call) { return import_pad(call, "padding", "reflect"); }});
    rows.push_back({fmt::format("replication_pad{}d", axes),
                    [](const Call& call) { return import_pad(call, "padding", "replicate"); }});
  }
  return rows;
}

}  // namespace convoy::aten
