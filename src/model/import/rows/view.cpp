#include "import/call.h"

namespace convoy::aten {

Rows view_rows() {
  return {};
}

}  // namespace convoy::aten
