#include "import/call.h"

namespace convoy::aten {

Rows loss_rows() {
  return {};
}

}  // namespace convoy::aten
