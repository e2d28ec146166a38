// Ops that read or write at positions that a tensor holds, or that find such positions. An index
// outside the axis reads zero in convoy and writes nothing, but is an error in ONNX.
#include "call.h"

namespace convoy::onnx {
namespace {

Tensor index_of_type(Draft& draft, int64_t value, Type type) {
  return cast(indices(draft, {value}), type);
}

/// The nearest indices that lie inside an axis, and which of the given ones did.
struct ClampedIndices {
  ClampedIndices(const Tensor& given, int64_t extent)
      : inside(map("Min", {map("Max", {given, index_of_type(*given.draft, 0, given.type)}),
                           index_of_type(*given.draft, extent - 1, given.type)})),
        was_inside(map("Equal", {inside, given})) {}

  Tensor inside;
  Tensor was_inside;
};

Tensor zero_unless(const Tensor& condition, const Tensor& x) {
  return map("Where", {condition, x, cast(scalar(*x.draft, 0), x.type)});
}

/// Whether the indices are constants that all lie inside an axis.
bool are_known_inside(Call& call, ValueId places, int64_t extent) {
  const convoy::Node* source = call.program.producer(places);
  if (source == nullptr || source->op->name() != "to_int32") return false;
  const auto values = call.draft.floats_in(call.tensor(source->inputs[0]).name);
  return values && std::ranges::all_of(*values, [&](double place) {
           return place >= 0 && place < static_cast<double>(extent);
         });
}

Tensor take_or_zero(Call& call, size_t x_input, int64_t axis, size_t places_input) {
  const Tensor x = call.input(x_input);
  const Tensor places = call.input(places_input);
  if (are_known_inside(call, call.input_value(places_input), x.size(axis))) {
    return take(x, axis, places);
  }
  const ClampedIndices clamped(places, x.size(axis));
  Shape aligned = places.shape;
  aligned.resize(places.rank() + x.rank() - x.axis(axis) - 1, 1);
  return zero_unless(reshape(clamped.was_inside, aligned), take(x, axis, clamped.inside));
}

Tensor gather_row(Call& call) {
  const Tensor x = call.input(0);
  const int64_t axis = call.integer("axis");
  const ClampedIndices clamped(call.input(1), x.size(axis));
  const std::string taken = call.draft.add(
      "GatherElements", {x.in(x.order), clamped.inside.in(x.order)}, {{"axis", x.place_of(axis)}});
  return zero_unless(clamped.was_inside, x.like(taken, call.output_shape()));
}

/// What has no place goes to one more position, which is then cut off.
Tensor scatter(Call& call, const char* reduction) {
  const Tensor x = call.input(0);
  const int64_t axis = x.axis(call.integer("axis"));
  Shape shape = call.output_shape();
  const int64_t extent = shape[axis]++;
  Tensor places = call.input(1);
  places = map("Where", {ClampedIndices(places, extent).was_inside, places,
                         index_of_type(call.draft, extent, places.type)});
  if (places.shape != x.shape) {
    Shape aligned(x.rank() - axis, 1);
    aligned[0] = x.size(axis);
    places = expand(reshape(places, aligned), x.shape);
  }
  const Names inputs{full(call.draft, permuted(shape, x.order), 0).name, places.in(x.order),
                     x.in(x.order)};
  const std::string y = call.draft.add("ScatterElements", inputs,
                                       {{"axis", x.place_of(axis)}, {"reduction", reduction}});
  return slice(x.like(y, shape), axis, {0, extent});
}

/// TopK also keeps equals in their order.
Tensor argsort_row(Call& call) {
  const Tensor x = call.input(0);
  const Names outputs = call.draft.add_with_outputs(
      2, "TopK", {x.in(x.order), call.draft.integers({x.size(-1)})},
      {{"axis", x.place_of(-1)}, {"largest", int64_t{call.flag("descending") ? 1 : 0}}});
  Tensor places = x.like(outputs[1], x.shape);
  places.type = Type::i64;
  return places;
}

/// NaN fails the comparison too.
Tensor to_int32_row(Call& call) {
  const Tensor x = call.input(0);
  const Tensor fits = map("Less", {map("Abs", {x}), scalar(call.draft, 0x1p31F)});
  return cast(map("Where", {fits, x, scalar(call.draft, -1)}), Type::i32);
}

}  // namespace

Rows index_rows() {
  return {
      {"index_select", [](Call& call) { return take_or_zero(call, 0, call.integer("axis"), 1); }},
      {"embedding", [](Call& call) { return take_or_zero(call, 1, 0, 0); }},
      {"gather", gather_row},
      {"scatter", [](Call& call) { return scatter(call, "none"); }},
      {"scatter_add", [](Call& call) { return scatter(call, "add"); }},
      {"argsort", argsort_row},
      {"to_int32", to_int32_row}};
}

}  // namespace convoy::onnx
