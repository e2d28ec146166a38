// Several models that predict as one.
#pragma once

#include "convoy/graph/graph.h"
#include "convoy/job/task.h"

namespace convoy {

/// The names of a member's variables start with this in the ensemble's graph.
std::string member_prefix(size_t member);

/// Joins predictors of one form into one, which runs them in turn on the same inputs. Values and
/// pictures are averaged as they are. Logits become those of the mean probabilities.
Graph average_predictors(const std::vector<Graph>& members, PredictionKind kind);

}  // namespace convoy
