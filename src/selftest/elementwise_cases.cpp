#include "table.h"

namespace convoy::selftest {

void add_elementwise_cases(Table& /*t*/) {}

}  // namespace convoy::selftest
