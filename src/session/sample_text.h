#pragma once

#include "convoy/session/sample.h"
#include "convoy/session/trained.h"

namespace convoy {

/// sample(), for a language model.
SampleResult sample_text(Session& session, const SampleOptions& options, TrainedModel& model);

}  // namespace convoy
