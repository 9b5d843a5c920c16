// Projections in a diagonal metric.
#pragma once

#include "tailsgd/domains.hpp"
#include "tailsgd/errors.hpp"

namespace tailsgd::TAILSGD_LEVEL {

// Each project_scaled moves z to about the w in the set that minimises Σ ((wⱼ − zⱼ)/scalesⱼ)².

inline void project_scaled(const Box& box, std::span<double> z, const double*) { box.project(z); }

// wⱼ = zⱼ/(1 + λ·scalesⱼ²). 1/‖w‖ is concave in λ, so Newton's method rises to the root (Moré and
// Sorensen, 1983).
inline double find_multiplier(const Ball& ball, std::span<const double> z, const double* scales,
                              double tolerance) {
  constexpr int kMostSweeps = 50;
  double multiplier = 0;
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    double squares = 0, fall = 0;
    for (std::size_t j = 0; j < z.size(); ++j) {
      const double step = scales[j] * scales[j], kept = 1 / (1 + multiplier * step);
      const double square = z[j] * kept * (z[j] * kept);
      squares += square, fall += square * step * kept;
    }
    const double excess = std::sqrt(squares) / ball.radius - 1;
    if (!(excess > tolerance)) break;
    multiplier += excess * squares / fall;
  }
  return multiplier;
}

inline void project_scaled(const Ball& ball, std::span<double> z, const double* scales) {
  const double multiplier = find_multiplier(ball, z, scales, 1e-10);
  for (std::size_t j = 0; j < z.size(); ++j) z[j] /= 1 + multiplier * scales[j] * scales[j];
}

// The θ with Σ max(magnitude(zⱼ) − θ·scalesⱼ², 0) = total, by Newton's method from the left.
template <class Magnitude>
double find_threshold(std::span<const double> z, const double* scales, double total,
                      Magnitude magnitude) {
  for (double threshold = -INFINITY;;) {
    double sum = 0, steps = 0;
    for (std::size_t j = 0; j < z.size(); ++j) {
      const double step = scales[j] * scales[j];
      if (magnitude(z[j]) > threshold * step) sum += magnitude(z[j]), steps += step;
    }
    const double next = (sum - total) / steps;
    if (!(next > threshold)) return threshold;
    threshold = next;
  }
}

inline void project_scaled(const L1Ball& ball, std::span<double> z, const double* scales) {
  const double threshold =
      find_threshold(z, scales, ball.radius, [](double x) { return std::abs(x); });
  for (std::size_t j = 0; threshold > 0 && j < z.size(); ++j)
    z[j] = std::copysign(std::max(std::abs(z[j]) - threshold * scales[j] * scales[j], 0.0), z[j]);
}

inline void project_scaled(const Simplex& simplex, std::span<double> z, const double* scales) {
  const double threshold = find_threshold(z, scales, simplex.total, std::identity{});
  for (std::size_t j = 0; j < z.size(); ++j)
    z[j] = std::max(z[j] - threshold * scales[j] * scales[j], 0.0);
}

inline void project_scaled(const Unconstrained&, std::span<double>, const double*) {}

inline void project_scaled(const CustomDomain&, std::span<double>, const double*) {
  refuse("a projection function cannot follow steps that couple columns");
}

}  // namespace tailsgd::TAILSGD_LEVEL
