#include "import/call.h"

namespace convoy::aten {

Rows elementwise_rows() {
  return {};
}

}  // namespace convoy::aten
