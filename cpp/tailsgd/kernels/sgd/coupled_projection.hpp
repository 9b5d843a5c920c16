// Projection in the metric P⁻¹ of a step that couples all columns. After such a step, a Euclidean
// projection would lead to a point that is not the optimum.
#pragma once

#include "tailsgd/buffer.hpp"
#include "tailsgd/kernels/scaled_projection.hpp"
#include "tailsgd/sgd/metric.hpp"

namespace tailsgd::TAILSGD_LEVEL {

// Moves w into the domain, and returns the move of the intercept that goes with it.
//
// With Δ = (w − z)/scales and the direction m, the distance from z is ‖Δ‖² + L²·⟨m, Δ⟩². A free
// intercept takes up most of the second term, and leaves ρ·⟨m, Δ⟩² over the columns. So w is the
// scaled projection of z − t·scales·m, at the root of t/ρ − ⟨m, Δ⟩, which rises with t.
inline double project_coupled(const Domain& domain, const Coupling& coupling, std::span<double> w,
                              Buffer<double>& z) {
  constexpr int kMostTrials = 40;
  const std::size_t d = w.size();
  if (coupling.scales.size() < d) refuse("a domain cannot follow steps that undo correlations");
  const double *scales = coupling.scales.data(), *m = coupling.direction.data();
  const bool has_intercept = coupling.scales.size() > d;
  const double lengths = 1 / ((1 - coupling.damping) * (1 - coupling.damping)) - 1;  // L²
  const double rho = 1 / (1 / lengths + (has_intercept ? m[d] * m[d] : 0));

  z.assign(w.begin(), w.end());
  double along = 0;  // ⟨m, Δ⟩
  const auto residual = [&](double t) {
    for (std::size_t j = 0; j < d; ++j) w[j] = z[j] - t * scales[j] * m[j];
    std::visit([&](const auto& set) { project_scaled(set, w, scales); }, domain);
    along = 0;
    for (std::size_t j = 0; j < d; ++j) along += m[j] * (w[j] - z[j]) / scales[j];
    return t - rho * along;
  };

  // Secants inside a bracket, by the Illinois rule.
  double far = 0, at_far = residual(0);
  if (at_far != 0) {
    const double enough = 1e-4 * std::abs(along) * std::sqrt(rho);
    double near = -at_far, at_near = residual(near);
    for (int trial = 0; trial < kMostTrials && std::abs(at_near) > enough; ++trial) {
      const double t = near - at_near * (near - far) / (at_near - at_far);
      if (!std::isfinite(t)) break;
      const double at_t = residual(t);
      if (at_t * at_near < 0) {
        far = near, at_far = at_near;
      } else {
        at_far /= 2;
      }
      near = t, at_near = at_t;
    }
  }
  project(domain, w);  // removes what rounding left outside
  return has_intercept ? -rho * along * m[d] * scales[d] : 0;
}

}  // namespace tailsgd::TAILSGD_LEVEL
