// From scores to classes and probabilities.
//
// Each function takes `model_count` scores per row. A single model represents two classes, and
// predicts the second where its score is positive.
#pragma once

#include <cstdint>
#include <span>

#include "tailsgd/level.hpp"
#include "tailsgd/losses.hpp"

namespace tailsgd {

// The index of each row's first maximum score.
template <Level>
void choose_classes(std::span<const double> scores, std::size_t model_count, std::int64_t* classes);

// One-versus-rest probabilities normalised to sum to one, or their logarithms, which stay finite
// where the probabilities underflow. A row's first maximum is at the index that choose_classes
// gives: a tie that rounding or clipping creates is broken by one ulp.
// `out` may alias `scores` if model_count > 1.
template <Level>
void compute_probabilities(const Loss& loss, std::span<const double> scores,
                           std::size_t model_count, bool logarithmic, double* out);

}  // namespace tailsgd
