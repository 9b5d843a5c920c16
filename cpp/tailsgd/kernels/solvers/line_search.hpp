// A line search on a convex function, whose derivative each pass gives at many steps.
#pragma once

#include <cmath>
#include <vector>

#include "tailsgd/fields.hpp"

namespace tailsgd::TAILSGD_LEVEL {

// A bracket around the zero of the derivative.
struct LineSearch {
  double initial_slope = 0, max_step = INFINITY;
  double step = 1;  // that the next pass evaluates in full
  double lower = 0, lower_slope = initial_slope, upper = INFINITY, upper_slope = INFINITY;
  std::uint64_t trial_count = 0;

  // The other steps at which the next pass should give the derivative.
  std::vector<double> plan_steps() const {
    if (trial_count == 0) return {0x1p-16, 0x1p-8, 0x1p-4, 0.25, 0.5, 2, 8, 0x1p8};
    constexpr int kCount = 24;
    constexpr double kOpenRatio = 0x1p48;
    const double first = lower > 0 ? lower : upper / kOpenRatio;
    const double last = upper < INFINITY ? upper : lower * kOpenRatio;
    std::vector<double> steps;
    for (int k = 1; k <= kCount; ++k)
      steps.push_back(first * std::pow(last / first, k / (kCount + 1.0)));
    return steps;
  }

  // A slope that overflowed counts as positive.
  void narrow(double at, double slope) {
    if (at <= lower || at >= upper || at > max_step) return;
    (slope < 0 ? lower : upper) = at;
    (slope < 0 ? lower_slope : upper_slope) = std::isnan(slope) ? INFINITY : slope;
  }

  double estimate_minimum() const {
    if (upper == INFINITY) return lower;
    if (upper_slope == INFINITY) return lower > 0 ? lower : upper / 2;
    return lower + (upper - lower) * lower_slope / (lower_slope - upper_slope);
  }

  // Whether `step` meets the curvature condition and gains at least as much as the line has left.
  bool accepts(double slope, double decrease) const {
    constexpr double kCurvatureFraction = 0.9;
    const bool is_far_enough = slope >= kCurvatureFraction * initial_slope || step >= max_step;
    return is_far_enough && decrease > 0 && slope * (step - estimate_minimum()) / 2 <= decrease;
  }

  void fields(const FieldVisitor& visit) {
    double* const numbers[] = {&initial_slope, &max_step, &step,       &lower,
                               &lower_slope,   &upper,    &upper_slope};
    for (std::size_t i = 0; i < std::size(numbers); ++i) {
      visit("search." + std::to_string(i), std::span(numbers[i], 1));
    }
    visit("search.trial_count", std::span(&trial_count, 1));
  }
};

}  // namespace tailsgd::TAILSGD_LEVEL
