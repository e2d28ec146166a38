#include "import/call.h"

namespace convoy::aten {

Rows norm_rows() {
  return {};
}

}  // namespace convoy::aten
