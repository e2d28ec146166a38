#pragma once

#include "convoy/pt2/stored_batch.h"

namespace convoy::pt2 {

/// Reads convoy/batch.json. `find` gives a tensor of the batch by its name.
StoredBatch parse_batch(const Tree& json,
                        const std::function<StoredTensor(const std::string&)>& find);

}  // namespace convoy::pt2
