#include "convoy/ops/losses.h"
#include "convoy/ops/ops.h"
#include "table.h"

namespace convoy::selftest {

void add_norm_cases(Table& t) {
  t.layer("layer_norm", floats({2, 3, 40}, -1, 3), "bias=false");
  t.layer("rms_norm", floats({3, 4, 21}, -1, 3));
  t.layer("rms_norm", floats({5, 6}, -1, 3), "eps=1e-2");
  // These have several blocks of rows, and more lanes than a vector.
  t.layer("layer_norm", floats({2, 35, 264}, -1, 3));
  t.layer("rms_norm", floats({2, 35, 264}));
  // Group norm works in fp32 alone, so in mixed precision these norms read fp32 and write 16 bits.
  for (const std::string norm : {"layer_norm", "rms_norm"}) {
    t.layers(norm + " from fp32 to a product", floats({2, 5, 32}, -1, 3),
             "{type='group_norm', groups=2}, {type='" + norm + "'}, {type='dense', units=8}");
  }
  t.layer("dropout", floats({3, 5, 24}), "p=0.125");  // A GPU takes it in aligned accesses.
  // Likewise this loss reads its logits, and writes their gradient, in 16 bits.
  t.ops(
      "softmax_head", {floats({7, 8}), floats({40, 8}), labels({7}, 40)},
      [](Builder& b, const ValueIds& in) {
        const ValueId logits = b.apply(ops::dense(), {in[0], in[1]});
        return b.program().apply_all(ops::cross_entropy(), {logits, in[2]})[0];
      },
      "cross_entropy(a @ b.T, c)['y']");
}

}  // namespace convoy::selftest
