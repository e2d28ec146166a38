#include "import/call.h"

namespace convoy::aten {

Rows attention_rows() {
  return {};
}

}  // namespace convoy::aten
