#include "import/call.h"

namespace convoy::aten {

Rows product_rows() {
  return {};
}

}  // namespace convoy::aten
