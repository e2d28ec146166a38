#include "table.h"

namespace convoy::selftest {

void add_tensor_cases(Table& /*t*/) {}

}  // namespace convoy::selftest
