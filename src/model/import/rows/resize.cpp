#include "import/call.h"

namespace convoy::aten {

Rows resize_rows() {
  return {};
}

}  // namespace convoy::aten
