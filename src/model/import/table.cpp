// The one table of PyTorch's ops.
#include "flat_graph.h"
#include "tensor_parts.h"

namespace convoy::aten {
namespace {

Results import_stretch(const Call& call) {
  const Tensor x = call.tensor("self");
  const int64_t axis = call.integer("dim");
  if (x.parts().held[x.axis(axis)] != 1) {
    throw InputError("it uses a constant of {} that differs from sample to sample",
                     format_shape(x.shape()));
  }
  Shape shape = x.shape();
  shape[x.axis(axis)] = call.integer("size");
  return expand(slice(x, axis, {0, 1}), shape);
}

Rows own_rows() {
  return {{stretch_op, import_stretch},
          {reshape_op,
           [](const Call& call) { return reshape(call.tensor("self"), call.integers("size")); }},
          {ones_op, [](const Call& call) { return full(call.tensor("self").shape(), 1); }},
          {same_op, [](const Call& call) { return call.tensor("self"); }},
          {detach_op, [](const Call& call) { return detach(call.tensor("self")); }}};
}

std::map<std::string, Row> make_table() {
  std::map<std::string, Row> table;
  for (const auto group :
       {own_rows, view_rows, index_rows, factory_rows, elementwise_rows, reduction_rows,
        product_rows, loss_rows, random_rows, conv_rows, linear_rows, padding_rows, dropout_rows,
        pool_rows, norm_rows, resize_rows, grid_rows, attention_rows, recurrent_rows}) {
    for (const Row& row : group()) {
      if (table.emplace(row.op, row).second) continue;
      throw Error("internal error, please report it: the op {} has two rows", row.op);
    }
  }
  return table;
}

const std::map<std::string, Row>& table_of_rows() {
  static const std::map<std::string, Row> table = make_table();
  return table;
}

}  // namespace

std::vector<std::string> supported_ops() {
  return filtered(keys_of(table_of_rows()),
                  [](const std::string& op) { return !op.starts_with("convoy."); });
}

const Row* find_row(const std::string& op) {
  const auto found = table_of_rows().find(op);
  return found == table_of_rows().end() ? nullptr : &found->second;
}

}  // namespace convoy::aten
