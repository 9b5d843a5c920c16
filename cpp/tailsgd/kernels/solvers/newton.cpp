// Newton's method with an exact line search.
//
// A loss with kinks is replaced by its augmented Lagrangian, which rounds each kink over a width of
// `stiffness` placed by the row's multiplier (see duals.hpp). Once that smooth problem is nearly
// solved, its slopes become the multipliers and the width shrinks: the proximal point method on the
// dual (Rockafellar, 1976). The slopes are valid duals at every step, so every step has a bound.
#include "tailsgd/kernels/solvers/methods.hpp"

namespace tailsgd::TAILSGD_LEVEL {
namespace {

// The smooth problem counts as solved once its error is this share of the smoothing's.
constexpr double kSolvedFraction = 0.1;
// A step that a kink cut short proves the problem solved only if it was this much smaller still.
constexpr double kShortStepFactor = 1e6;
// Narrowing the kinks faster takes fewer problems, but more steps in all.
constexpr double kNarrowing = 2.5, kFastReduction = 20;
// The narrowest kink, over a typical residual. Multipliers still converge at a fixed width.
constexpr double kMinWidth = 1e-6;

class Newton final : public Method {
 public:
  Newton(Risk& risk, Incumbent& incumbent, Vector multipliers, Factoring factoring)
      : risk_(risk),
        design_(risk.design),
        incumbent_(incumbent),
        system_(risk, factoring),
        model_(incumbent.model()),
        multipliers_(std::move(multipliers)),
        residuals_(design_.per_row()),
        changes_(design_.per_row()),
        slopes_(design_.per_row()),
        curvatures_(design_.per_row()) {
    stiffness_ = risk.stiffness * std::sqrt(incumbent.gap() / incumbent.value());
    min_stiffness_ = kMinWidth * risk.stiffness;
    restart();
  }

  void iterate() override {
    constexpr int kTinyStepCount = 50, kMaxRestartCount = 8;
    constexpr double kRounding = 1e-15;
    idle_count_ += step() > kRounding * incumbent_.value() ? 1 : kTinyStepCount;
    if (incumbent_.is_close() || incumbent_.is_last_iteration() || is_exhausted()) {
      const double unconfirmed_gap = incumbent_.gap();
      confirm_value();
      // Drift hid most of the gap, so there is more to gain.
      if (incumbent_.gap() > 2 * unconfirmed_gap && ++restart_count_ <= kMaxRestartCount) {
        reference_gap_ = kUnbounded;
      }
    }
    if (incumbent_.gap() < 0.99 * reference_gap_)
      reference_gap_ = incumbent_.gap(), idle_count_ = 0;
    incumbent_.end_iteration();
  }

  // Several steps have promised less than rounding, or very many have not reduced the gap.
  bool is_exhausted() const override { return idle_count_ >= 500; }
  const Vector& get_duals() const override { return slopes_; }

 private:
  // One step. Returns how much it promised to lower the smooth objective, times two.
  double step() {
    const Vector direction = system_.direction(curvatures_, gradient_);
    const double decrement = -inner(gradient_.data(), direction.data(), design_.columns + 1);
    risk_.score(direction, changes_);
    const double length = decrement > 0 ? search_line(direction, decrement) : 0;
    if (length > 0) {
      add_scaled(length, direction.data(), model_.data(), design_.columns + 1);
      add_scaled(length, changes_.data(), residuals_.data(), design_.rows);
    }
    gradient_ = find_gradient();
    const double mean_loss = risk_.mean_loss(residuals_);
    const double value = risk_.penalty(model_) + mean_loss;
    // The gap at this point is at least ‖gradient‖²/(2·alpha), so a steep one proves nothing.
    const double squared_gradient_norm = inner(gradient_.data(), gradient_.data(), design_.columns);
    const bool absorbs_rounding = decrement < incumbent_.allowed_gap() &&
                                  risk_.is_rounding_significant(slopes_, incumbent_.allowed_gap());
    if (squared_gradient_norm < 2 * risk_.alpha * value || absorbs_rounding) {
      incumbent_.offer_bound(
          risk_.lower_bound(slopes_, combined_, absorbs_rounding ? &model_ : nullptr));
    }
    incumbent_.offer_model(model_, value);
    if (stiffness_ > 0 && !incumbent_.finished()) {
      const double error = decrement * (length > 0.5 ? std::max(length, 1.0) : kShortStepFactor);
      const double remaining = compute_row_gap(mean_loss);
      if (error < kSolvedFraction * remaining && remaining > incumbent_.allowed_gap() / 2) {
        update_multipliers(remaining);
      }
    }
    return decrement;
  }

  // Steps update the residuals, since recomputing them would shake the slopes. They drift, so a
  // value is measured afresh before it is handed back, and if it falls short the drift is cleared.
  void confirm_value() {
    constexpr double kLengthening = 1e-11;
    incumbent_.correct_value(measure(incumbent_.model()));
    if (incumbent_.is_close()) return;
    // On separable data, margins that rounding leaves below 1 can cost more than a longer model.
    Vector longer = incumbent_.model();
    for (double& entry : longer) entry *= 1 + kLengthening;
    incumbent_.offer_model(longer, measure(longer));
    restart();
  }

  double measure(const Vector& model) {
    risk_.find_residuals(model, residuals_);
    return risk_.penalty(model) + risk_.mean_loss(residuals_);
  }

  void restart() {
    risk_.find_residuals(model_, residuals_);
    differentiate(0);
    gradient_ = find_gradient();
  }

  // Sets the slopes and the curvatures, the latter times the shares, at `length` along the line.
  void differentiate(double length) {
    std::visit(
        [&](const auto dual) {
          const double stiffness = stiffness_;
#ifndef __clang__
#pragma GCC ivdep
#endif
          for (std::size_t i = 0; i < design_.rows; ++i) {
            const auto [slope, curvature] = dual.smoothed(
                multipliers_[i], residuals_[i] + length * changes_[i], risk_.targets[i], stiffness);
            slopes_[i] = slope;
            curvatures_[i] = risk_.shares[i] * curvature;
          }
        },
        risk_.dual);
    design_.interrupt->check();
  }

  Vector find_gradient() {
    Vector gradient = combined_ = risk_.combine(slopes_);
    add_scaled(risk_.alpha, model_.data(), gradient.data(), design_.columns);
    return gradient;
  }

  // Finds where the derivative along the line is zero, by Newton's method inside a bracket. The
  // slopes and curvatures are left at that point.
  double search_line(const Vector& direction, double decrement) {
    constexpr double kFlat = 0.02;
    constexpr int kMaxTrialCount = 60;
    const double penalty_slope =
        risk_.alpha * inner(model_.data(), direction.data(), design_.columns);
    const double penalty_curvature = 2 * risk_.penalty(direction);
    double lower = 0, upper = kUnbounded;
    double length = 1;
    for (int trial = 1;; ++trial) {
      differentiate(length);
      const double slope =
          penalty_slope + length * penalty_curvature + sum_over(design_.rows, [&](std::size_t i) {
            return risk_.shares[i] * slopes_[i] * changes_[i];
          });
      if (std::abs(slope) <= kFlat * decrement || trial == kMaxTrialCount) return length;
      const double curvature = penalty_curvature + sum_over(design_.rows, [&](std::size_t i) {
                                 return curvatures_[i] * changes_[i] * changes_[i];
                               });
      (slope < 0 ? lower : upper) = length;
      length -= slope / curvature;
      if (length > lower && length < upper) continue;
      // The answer may be many orders of magnitude from 1, so the bracket is halved in logarithm.
      length = upper == kUnbounded ? 8 * lower : lower == 0 ? upper / 8 : std::sqrt(lower * upper);
    }
  }

  // The part of the gap that would remain if the smooth problem were solved: the mean distance
  // from each loss down to the line of its dual.
  double compute_row_gap(double mean_loss) const {
    return mean_loss + risk_.mean_conjugate(slopes_) - sum_over(design_.rows, [&](std::size_t i) {
             return risk_.shares[i] * slopes_[i] * (residuals_[i] + risk_.targets[i]);
           });
  }

  // Narrow kinks cost steps and digits, so they stay as they are while the multipliers do well.
  void update_multipliers(double row_gap) {
    multipliers_ = slopes_;
    if (row_gap > std::exchange(last_row_gap_, row_gap) / kFastReduction) {
      stiffness_ = std::max(stiffness_ / kNarrowing, min_stiffness_);
    }
    differentiate(0);
    gradient_ = find_gradient();
  }

  Risk& risk_;
  Design& design_;
  Incumbent& incumbent_;
  NewtonSystem system_;
  Vector model_, combined_, gradient_;
  Vector multipliers_, residuals_, changes_, slopes_, curvatures_;  // one a row
  double stiffness_ = 0, min_stiffness_ = 0, last_row_gap_ = 0;
  double reference_gap_ = incumbent_.gap();
  int idle_count_ = 0, restart_count_ = 0;
};

}  // namespace

std::unique_ptr<Method> make_newton(Risk& risk, Incumbent& incumbent, Vector multipliers,
                                    Factoring factoring) {
  return std::make_unique<Newton>(risk, incumbent, std::move(multipliers), factoring);
}

}  // namespace tailsgd::TAILSGD_LEVEL
