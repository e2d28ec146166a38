#pragma once

#include "convoy/data/dataset.h"

namespace convoy {

/// The same rows, with each label as the place of its class's name among `classes`. Throws
/// InputError if the dataset names a class that is not among them.
std::unique_ptr<Dataset> with_classes(std::unique_ptr<Dataset> dataset,
                                      const std::vector<std::string>& classes);

}  // namespace convoy
