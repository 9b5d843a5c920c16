// Minimises a quadratic model over a domain, by the method of multipliers.
//
// With D = diag(B), the projection Π in the metric D, and u = point + p + normal/(ρ·D), each round
// minimises ⟨gradient, p⟩ + pᵀ·B·p/2 + (ρ/2)·‖u − Π(u)‖²_D by semismooth Newton steps, and then
// sets normal = ρ·D·(u − Π(u)) and raises ρ. Neither scales nor correlations of columns slow it.
#include "tailsgd/kernels/scaled_projection.hpp"
#include "tailsgd/kernels/solvers/quadratic_model.hpp"

namespace tailsgd::TAILSGD_LEVEL {

class ConstrainedStep {
 public:
  ConstrainedStep(QuadraticModel& model, const Vector& point, const Vector& gradient,
                  const Domain& domain, Interrupt& interrupt)
      : model_(model),
        point_(point),
        gradient_(gradient),
        domain_(domain),
        interrupt_(interrupt),
        columns_(model.columns_),
        metric_(columns_),
        scales_(columns_),
        u_(columns_),
        projection_(columns_),
        excess_(columns_),
        fixedness_(columns_),
        face_normal_(columns_ + 1),
        step_(columns_ + 1) {
    const double mean_curvature = model.fit_intercept_ ? 0 : model.curvature;
    for (std::size_t j = 0; j < columns_; ++j) {
      metric_[j] =
          model.scale_ * (model.diagonal[j] + mean_curvature * model.mean[j] * model.mean[j]);
    }
    if (is_custom()) {  // its projection is Euclidean
      const double log_sum =
          sum_over(columns_, [&](std::size_t j) { return std::log(metric_[j]); });
      std::ranges::fill(metric_, std::exp(log_sum / static_cast<double>(columns_)));
    }
    for (std::size_t j = 0; j < columns_; ++j) scales_[j] = 1 / std::sqrt(metric_[j]);
    model.normal_.resize(columns_);
  }

  Vector solve() {
    constexpr double kPenaltyGrowth = 30, kMaxPenalty = 1e7;
    const int max_round_count = is_custom() ? 30 : 10, max_step_count = model_.scatter ? 20 : 4;
    const double tolerance = model_.scatter ? 1e-8 : 1e-2;  // of squared norms under B
    Vector feasible;
    for (int round = 0; round < max_round_count; ++round) {
      linearize(step_);
      for (int step = 0; step < (is_custom() ? 1 : max_step_count); ++step) {
        if (!take_newton_step(tolerance)) break;
      }
      feasible = step_;
      for (std::size_t j = 0; j < columns_; ++j) {
        // Both are Π(u) − point. The first is exact at a bound, and the second keeps tiny steps.
        feasible[j] = fixedness_[j] == 1
                          ? projection_[j] - point_[j]
                          : step_[j] + model_.normal_[j] / (penalty_ * metric_[j]) - excess_[j];
        model_.normal_[j] = penalty_ * metric_[j] * excess_[j];
        if (model_.fit_intercept_) feasible[columns_] -= model_.mean[j] * (feasible[j] - step_[j]);
      }
      Vector error = feasible;
      add_scaled(-1, step_.data(), error.data(), error.size());
      if (compute_energy(error) <= tolerance * compute_energy(feasible) && !is_custom()) break;
      if (!is_custom()) penalty_ = std::min(penalty_ * kPenaltyGrowth, kMaxPenalty);
    }
    if (!all_finite(model_.normal_)) std::ranges::fill(model_.normal_, 0);
    return feasible;
  }

 private:
  bool is_custom() const { return std::holds_alternative<CustomDomain>(domain_); }
  double compute_energy(const Vector& v) const { return model_.dot(v, model_.multiply(v)); }

  // Returns whether another step is needed.
  bool take_newton_step(double tolerance) {
    Vector residual = model_.multiply(step_), shift(columns_);
    add_scaled(1, gradient_.data(), residual.data(), residual.size());
    Vector direction(columns_ + 1);
    add_scaled(-1, residual.data(), direction.data(), direction.size());
    for (std::size_t j = 0; j < columns_; ++j) {
      direction[j] -= penalty_ * metric_[j] * excess_[j];
      shift[j] = penalty_ * metric_[j] * fixedness_[j];
    }
    const Vector negative_gradient = direction;
    const bool has_face = face_weight_ > 0;
    if (has_face) model_.terms_.push_back({penalty_ / face_weight_, face_normal_});
    model_.factor(shift.data(), interrupt_);
    model_.solve(direction);
    if (has_face) model_.terms_.pop_back();
    const double decrement = model_.dot(negative_gradient, direction);
    if (!(decrement > 0 && std::isfinite(decrement))) return false;

    // Secants and bisections in turn find a length where the derivative is nearly zero.
    constexpr int kMaxTrialCount = 40;
    const double slope = model_.dot(residual, direction), energy = compute_energy(direction);
    const Vector start = step_;
    double lower = 0, upper = 1, lower_slope = -decrement, upper_slope = 0, length = 1;
    for (int trial = 0; trial < kMaxTrialCount; ++trial) {
      step_ = start;
      add_scaled(length, direction.data(), step_.data(), step_.size());
      linearize(step_);
      const double derivative =
          slope + length * energy + penalty_ * sum_over(columns_, [&](std::size_t j) {
                                      return metric_[j] * excess_[j] * direction[j];
                                    });
      if (trial == 0 && std::abs(derivative) <= tolerance * decrement) return false;
      if (derivative <= 0.1 * decrement && (trial == 0 || derivative >= -0.5 * decrement)) break;
      (derivative < 0 ? lower : upper) = length;
      (derivative < 0 ? lower_slope : upper_slope) = derivative;
      const double fraction = trial % 2 ? 0.5 : lower_slope / (lower_slope - upper_slope);
      length = lower + fraction * (upper - lower);
    }
    return decrement > tolerance * compute_energy(step_);
  }

  // Sets Π(u), the excess u − Π(u) without cancellation, and the Jacobian of D·(u − Π(u)), which is
  // diag(D·fixedness) + face_normal·face_normalᵀ/face_weight.
  void linearize(const Vector& step) {
    for (std::size_t j = 0; j < columns_; ++j) {
      u_[j] = point_[j] + step[j] + model_.normal_[j] / (penalty_ * metric_[j]);
    }
    face_weight_ = 0;
    std::visit([&](const auto& set) { linearize_on(set); }, domain_);
  }

  // A Box, or a set of which only the projection is known, where the Jacobian's bound D is used.
  void linearize_on(const auto& set) {
    projection_ = u_;
    if (all_finite(u_)) set.project(projection_);
    for (std::size_t j = 0; j < columns_; ++j) {
      excess_[j] = u_[j] - projection_[j];
      fixedness_[j] = is_custom() || excess_[j] != 0;
    }
  }

  void linearize_on(const Ball& ball) {
    const double multiplier = find_multiplier(ball, u_, scales_.data(), 1e-15);
    for (std::size_t j = 0; j < columns_; ++j) {
      const double kept = metric_[j] / (metric_[j] + multiplier);
      fixedness_[j] = multiplier / (metric_[j] + multiplier);
      projection_[j] = kept * u_[j];
      excess_[j] = fixedness_[j] * u_[j];
      face_normal_[j] = kept * projection_[j];
      if (multiplier > 0) face_weight_ += face_normal_[j] * projection_[j] / metric_[j];
    }
  }

  void linearize_on(const L1Ball& ball) {
    const double threshold =
        find_threshold(u_, scales_.data(), ball.radius, [](double x) { return std::abs(x); });
    if (!(threshold > 0)) return linearize_on(Unconstrained{});
    apply_threshold(threshold, [](double x) { return std::copysign(1.0, x); });
  }

  void linearize_on(const Simplex& simplex) {
    const double threshold = find_threshold(u_, scales_.data(), simplex.total, std::identity{});
    apply_threshold(threshold, [](double) { return 1.0; });
  }

  void apply_threshold(double threshold, auto get_sign) {
    for (std::size_t j = 0; j < columns_; ++j) {
      const double sign = get_sign(u_[j]), shrinkage = threshold * scales_[j] * scales_[j];
      const bool is_free = sign * u_[j] > shrinkage;
      excess_[j] = is_free ? sign * shrinkage : u_[j];
      projection_[j] = u_[j] - excess_[j];
      fixedness_[j] = !is_free;
      face_normal_[j] = is_free ? sign : 0;
      face_weight_ += is_free ? 1 / metric_[j] : 0;
    }
  }

  QuadraticModel& model_;
  const Vector &point_, &gradient_;
  const Domain& domain_;
  Interrupt& interrupt_;
  const std::size_t columns_;
  Vector metric_, scales_;  // D, and D^(−1/2)
  Vector u_, projection_, excess_, fixedness_, face_normal_;
  double face_weight_ = 0;
  Vector step_;
  double penalty_ = is_custom() ? 1 : 10;  // ρ
};

Vector compute_constrained_step(QuadraticModel& model, const Vector& point, const Vector& gradient,
                                const Domain& domain, Interrupt& interrupt) {
  return ConstrainedStep(model, point, gradient, domain, interrupt).solve();
}

}  // namespace tailsgd::TAILSGD_LEVEL
