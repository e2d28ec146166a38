#include "table.h"

namespace convoy::selftest {

void add_attention_cases(Table& /*t*/) {}

}  // namespace convoy::selftest
