// Keeps a step from overshooting its own rows. Where a loss's slope is unbounded, each overshoot
// would otherwise cause a larger one. Both rules do nothing once the steps are small.
//
// A misclassified outlier lies far out on a straight part of the loss, where that limit is too
// strict. So a step may always go as far as its first-order model needs to reach zero loss (the
// truncated model of Asi and Duchi, 2019). get_loss(i) is the weighted loss of the batch's row i.
#pragma once

#include "tailsgd/kernels/sgd/batch_gradient.hpp"
#include "tailsgd/kernels/sgd/preconditioner.hpp"

namespace tailsgd::TAILSGD_LEVEL {

// η, or the step to the minimum along the coupled block's direction Δ if that is shorter. The
// batch's loss falls at the rate `decrease`, with curvature at most guard·unit·Σ sᵢ·⟨xᵢ, Δ⟩².
template <class M, class T>
[[gnu::noinline]] double guarded_block_step(double eta, double decrease,
                                            const BatchGradient<M, T>& gradient,
                                            const Preconditioner<T>& p, Scratch<T>& scratch,
                                            auto get_loss) {
  const T* direction = scratch.block.data();
  if (!p.couples_all) {
    scratch.spread.resize(gradient.matrix.columns);
    for (std::size_t i = 0; i < p.coupled; ++i)
      scratch.spread[p.metric.coupling.columns[i]] = direction[i];
    direction = scratch.spread.data();
  }
  scratch.numbers.resize(gradient.rows.size());
  score_block(gradient.matrix, gradient.rows, WeightTable<T>{direction, 1, 0, 1},
              {scratch.numbers.data(), 0});
  for (std::size_t i = 0; !p.couples_all && i < p.coupled; ++i)
    scratch.spread[p.metric.coupling.columns[i]] = 0;

  const double intercept = p.order > p.coupled ? scratch.block[p.coupled] : 0;
  double curvature = 0, max_move = 0;
  std::size_t outlier = 0;
  for (std::size_t i = 0; i < gradient.rows.size(); ++i) {
    const double move = scratch.numbers[i] + intercept;
    curvature += gradient.weight(i) * move * move;
    if (std::abs(move) > max_move) max_move = std::abs(move), outlier = i;
  }
  curvature *= p.metric.guard * gradient.unit;
  if (!(eta * curvature > decrease)) return eta;
  const double zero_loss_step = get_loss(outlier) / (std::abs(gradient.slopes[outlier]) * max_move);
  // That holds only if this row gives nearly all of the curvature.
  const bool dominates =
      p.metric.guard * gradient.unit * gradient.weight(outlier) * max_move * max_move >
      0.9 * curvature;
  return std::min(eta, std::max(decrease / curvature, dominates ? zero_loss_step : 0));
}

// The slopes, each cut so that the other columns' step, at this rate, stops at its row's minimum.
template <class M, class T>
[[gnu::noinline]] const T* guarded_slopes(double rate, const BatchGradient<M, T>& gradient,
                                          const Preconditioner<T>& p, Scratch<T>& scratch,
                                          auto get_loss) {
  constexpr double kOutlierOvershoot = 100;
  scratch.slopes.resize(gradient.rows.size());
  for (std::size_t i = 0; i < gradient.rows.size(); ++i) {
    const double reach = rate * gradient.unit *
                         scaled_squared_norm(gradient.matrix[gradient.rows[i]], p.relative_steps());
    double overshoot = reach * p.metric.guard * gradient.weight(i);
    if (overshoot > kOutlierOvershoot) [[unlikely]] {
      overshoot =
          std::min(overshoot, reach * gradient.slopes[i] * gradient.slopes[i] / get_loss(i));
    }
    scratch.slopes[i] = static_cast<T>(gradient.slopes[i] / std::max(overshoot, 1.0));
  }
  return scratch.slopes.data();
}

}  // namespace tailsgd::TAILSGD_LEVEL
