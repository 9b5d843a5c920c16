// The method of multipliers of newton.cpp, arranged so that a step usually costs one pass.
#include "tailsgd/solvers/batch.hpp"

#include "tailsgd/errors.hpp"
#include "tailsgd/kernels/solvers/hessian.hpp"
#include "tailsgd/kernels/solvers/line_search.hpp"
#include "tailsgd/kernels/solvers/pass_sums.hpp"
#include "tailsgd/kernels/solvers/quadratic_model.hpp"
#include "tailsgd/solvers/duals.hpp"
#include "tailsgd/solvers/lower_bound.hpp"

namespace tailsgd {
namespace TAILSGD_LEVEL {
namespace {

class TypedBatchSolver final : public BatchSolver {
  using Sums = PassSums<const double>;

  // A change of the objective below this fraction of it cannot be told from rounding.
  static constexpr double kResolution = 1e-13;
  static constexpr std::uint64_t kMaxIdleCount = 300;

 public:
  TypedBatchSolver(BatchSettings settings, std::span<const double> start)
      : settings_(std::move(settings)),
        columns_(start.size() - 1),
        is_constrained_(!std::holds_alternative<Unconstrained>(settings_.domain)),
        has_bound_(has_lower_bound(settings_.alpha, settings_.domain)),
        model_(columns_, settings_.fit_intercept, choose_pair_count()),
        point_(start.begin(), start.end()),
        gradient_(start.size()),
        direction_(start.size()),
        stiffness_(choose_stiffness(settings_.loss, settings_.residual_scale)),
        minorant_{0, std::vector<double>(columns_)} {
    check_domain(settings_.domain, columns_);
    project(settings_.domain, std::span(point_).first(columns_));
    if (!settings_.fit_intercept) point_[columns_] = 0;
    best_ = point_;
    constexpr std::size_t kBundleSize = 6;
    if (!settings_.forms_hessian && !is_constrained_ && has_bound_)
      bundle_.resize(kBundleSize, minorant_);
  }

  PassRequest get_request() const override {
    constexpr std::uint64_t kDiagonalPeriod = 10;  // L-BFGS steps
    PassRequest request{.vectors = {},
                        .stiffnesses = {},
                        .steps = {},
                        .hessian = HessianPart::none,
                        .center = {},
                        .sums_dual_squares = sums_dual_squares_ != 0,
                        .fit_intercept = settings_.fit_intercept,
                        .has_correction = !correction_.empty()};
    const auto append = [&](const Vector& vector) {
      request.vectors.insert(request.vectors.end(), vector.begin(), vector.end());
    };
    for (const auto& [point, stiffness] : updates_) {
      append(point);
      request.stiffnesses.push_back(stiffness);
    }
    append(correction_.empty() ? get_trial_point() : frozen_point_);
    if (!correction_.empty()) append(add_step(correction_));
    request.stiffnesses.push_back(stiffness_);
    if (is_searching_) {
      append(direction_);
      request.steps = search_.plan_steps();
      for (double& step : request.steps) step -= search_.step;
    }
    if (settings_.forms_hessian || !is_searching_ || step_count_ % kDiagonalPeriod == 0) {
      request.hessian = settings_.forms_hessian ? HessianPart::full : HessianPart::diagonal;
      request.center.assign(model_.mean.begin(), model_.mean.end());
    }
    return request;
  }

  void update(std::span<const double> flat, Interrupt& interrupt) override {
    const PassRequest request = get_request();
    if (flat.size() != Sums(request, columns_, nullptr).size)
      refuse("the sums have the wrong size");
    const Sums sums(request, columns_, flat.data());
    const Vector point = get_trial_point(), gradient = compute_gradient(sums, point);
    const double penalty = settings_.alpha / 2 * inner(point.data(), point.data(), columns_);
    const double objective = penalty + get_mean(sums.scalars[Sums::kLoss]);
    const double smoothed = penalty + get_mean(sums.scalars[Sums::kSmoothedLoss]);
    if (objective_ == kUnbounded && !std::isfinite(objective)) {
      refuse("the objective overflows at the start: scale X and y down");
    }
    if (objective < objective_) best_ = point, objective_ = objective;
    const double own_bound = has_bound_ ? raise_lower_bound(sums, point) : -kUnbounded;
    count_idle_pass();

    if (is_searching_ && !finish_search(sums, point, gradient, smoothed)) return;
    if (!correction_.empty()) correction_ = add_step(correction_);
    const bool was_full_step = is_searching_ && search_.step > 0.5;
    point_ = point, gradient_ = gradient, smoothed_ = smoothed;
    if (request.hessian != HessianPart::none) set_curvature(sums, interrupt);
    direction_ = model_.compute_step(point_, gradient_, settings_.domain, interrupt);
    const double decrement = -inner(gradient_.data(), direction_.data(), columns_ + 1);
    const double row_gap = get_mean(sums.scalars[Sums::kRowGap]);
    if (!std::isfinite(decrement) || !all_finite(direction_)) return restart();
    if (!has_bound_) estimate_lower_bound(objective - row_gap, decrement);
    if (decrement < kResolution * objective_) idle_count_ += kMaxIdleCount / 20;

    // The smoothed problem counts as solved once its error is small beside the smoothing's.
    // Newton steps are cheap in passes, and narrowing the kinks too early costs very many of them.
    const double solved_fraction = settings_.forms_hessian ? 1e-4 : 0.05;
    constexpr double kShortStepFactor = 1e6;
    // After a step that a kink cut short, the decrement understates that error.
    const double error_factor = was_full_step || !settings_.forms_hessian ? 1 : kShortStepFactor;
    const double error = std::min(error_factor * decrement, 2 * (objective - row_gap - own_bound));
    const double allowed_gap = settings_.tolerance * objective_;
    if (stiffness_ > 0 && error < solved_fraction * row_gap && row_gap > allowed_gap / 2) {
      return update_multipliers(row_gap);
    }
    constexpr double kFreezingFraction = 1e-4;
    if (correction_.empty() && decrement < kFreezingFraction * allowed_gap) {
      frozen_point_ = point_;
      correction_.resize(columns_ + 1);
    }
    search_ = {.initial_slope = -decrement, .max_step = is_constrained_ ? 1 : kUnbounded};
    is_searching_ = true;
  }

  std::span<const double> get_model() const override { return best_; }
  double get_objective() const override { return objective_; }
  double get_lower_bound() const override { return lower_bound_; }
  bool is_stalled() const override { return idle_count_ >= kMaxIdleCount; }

  void fields(const FieldVisitor& visit) override {
    std::uint64_t update_count = updates_.size();
    const auto visit_scalar = [&](const std::string& name, auto& x) {
      visit(name, std::span(&x, 1));
    };
    visit_scalar("update_count", update_count);
    if (update_count > kMaxUpdateCount) refuse("the saved state has too many multiplier updates");
    updates_.resize(update_count, {Vector(columns_ + 1), 0});
    for (std::size_t k = 0; k < updates_.size(); ++k) {
      visit(message("update", k, ".point"), std::span(updates_[k].point));
      visit_scalar(message("update", k, ".stiffness"), updates_[k].stiffness);
    }
    std::uint64_t has_correction = !correction_.empty();
    visit_scalar("has_correction", has_correction);
    frozen_point_.resize(has_correction ? columns_ + 1 : 0);
    correction_.resize(frozen_point_.size());
    visit("frozen_point", std::span(frozen_point_));
    visit("correction", std::span(correction_));
    visit_scalar("last_row_gap", last_row_gap_);
    visit("point", std::span(point_));
    visit("gradient", std::span(gradient_));
    visit("direction", std::span(direction_));
    visit("best", std::span(best_));
    visit("minorant.slope", std::span(minorant_.slope));
    visit_scalar("minorant.offset", minorant_.offset);
    for (std::size_t k = 0; k < bundle_.size(); ++k) {
      visit(message("bundle", k, ".slope"), std::span(bundle_[k].slope));
      visit_scalar(message("bundle", k, ".offset"), bundle_[k].offset);
    }
    visit_scalar("stiffness", stiffness_);
    visit_scalar("smoothed", smoothed_);
    visit_scalar("objective", objective_);
    visit_scalar("lower_bound", lower_bound_);
    visit_scalar("reference_gap", reference_gap_);
    visit_scalar("is_searching", is_searching_);
    visit_scalar("sums_dual_squares", sums_dual_squares_);
    visit_scalar("step_count", step_count_);
    visit_scalar("idle_count", idle_count_);
    model_.fields(visit);
    search_.fields(visit);
  }

 private:
  struct MultiplierUpdate {
    Vector point;
    double stiffness;
  };
  static constexpr std::size_t kMaxUpdateCount = 3;

  // Narrow models can afford more pairs, except in a domain, where a step costs O(pairs²·d).
  std::size_t choose_pair_count() const {
    constexpr std::size_t kMinCount = 8, kMaxCount = 100, kMaxEntries = 1 << 20;
    if (settings_.forms_hessian) return 0;
    return is_constrained_ ? kMinCount : std::clamp(kMaxEntries / columns_, kMinCount, kMaxCount);
  }

  double get_mean(double sum) const { return sum / settings_.total_weight; }

  Vector add_step(Vector vector) const {
    if (is_searching_) add_scaled(search_.step, direction_.data(), vector.data(), vector.size());
    return vector;
  }

  Vector get_trial_point() const {
    Vector point = add_step(correction_.empty() ? point_ : correction_);
    add_scaled(1, frozen_point_.data(), point.data(), correction_.size());
    if (const Box* box = std::get_if<Box>(&settings_.domain)) {
      box->project(std::span(point).first(columns_));  // rounding must not pass a bound
    }
    return point;
  }

  Vector compute_gradient(const Sums& sums, const Vector& point) const {
    Vector gradient(columns_ + 1);
    for (std::size_t side = 0; side <= settings_.fit_intercept; ++side) {
      add_scaled(1, &sums.tangents[side * (columns_ + 2)], gradient.data(),
                 columns_ + settings_.fit_intercept);
    }
    for (double& entry : gradient) entry = get_mean(entry);
    add_scaled(settings_.alpha, point.data(), gradient.data(), columns_);
    return gradient;
  }

  // Returns this pass's own bound. A mixture of minorants is a minorant, and mixing cancels the
  // oscillation of the gradient, so the best mixture with the kept one is tried too.
  double raise_lower_bound(const Sums& sums, const Vector& point) {
    const double alpha = settings_.alpha;
    Minorant own = combine_tangents(sums.tangents, settings_.fit_intercept, settings_.total_weight);
    if (sums_dual_squares_) {
      Vector squares(sums.dual_squares.begin(), sums.dual_squares.end());
      for (double& entry : squares) entry = get_mean(entry);
      absorb_rounding(own, alpha, point.data(), squares.data());
    }
    sums_dual_squares_ |= is_rounding_significant(settings_.squared_row_norm,
                                                  get_mean(sums.scalars[Sums::kSquaredDual]), alpha,
                                                  settings_.tolerance * objective_);
    const auto mix = [&](double fraction) {
      Minorant mixture{std::lerp(minorant_.offset, own.offset, fraction), minorant_.slope};
      for (std::size_t j = 0; j < columns_; ++j) {
        mixture.slope[j] += fraction * (own.slope[j] - mixture.slope[j]);
      }
      return mixture;
    };
    const double own_bound = compute_lower_bound(own, alpha, settings_.domain);
    if (own_bound == -kUnbounded) return own_bound;
    // The bound is concave in the fraction, and quadratic without a domain.
    const double middle = compute_lower_bound(mix(0.5), alpha, settings_.domain);
    const double concavity = 2 * middle - lower_bound_ - own_bound;
    const double fraction = 0.5 + (own_bound - lower_bound_) / (4 * concavity);
    Minorant mixture = fraction > 0 && fraction < 1 ? mix(fraction) : own;
    if (!bundle_.empty()) {
      std::rotate(bundle_.begin(), bundle_.begin() + 1, bundle_.end());
      bundle_.front() = minorant_, bundle_.back() = own;
      mixture = mix_minorants(bundle_, alpha);
    }
    for (Minorant* candidate : {&own, &mixture}) {
      const double bound = compute_lower_bound(*candidate, alpha, settings_.domain);
      if (bound > lower_bound_) lower_bound_ = bound, minorant_ = std::move(*candidate);
    }
    return own_bound;
  }

  // Half of the decrement is the error of a quadratic. The margin covers other functions.
  void estimate_lower_bound(double tangent_value, double decrement) {
    const double margin = settings_.forms_hessian ? 1e5 : 1e2;
    lower_bound_ = std::max(lower_bound_, tangent_value - margin * std::abs(decrement));
  }

  void count_idle_pass() {
    constexpr double kProgressRatio = 0.99;
    ++idle_count_;
    if (objective_ - lower_bound_ < kProgressRatio * reference_gap_) {
      reference_gap_ = objective_ - lower_bound_;
      idle_count_ = 0;
    }
  }

  // Returns whether the trial point becomes the iterate.
  bool finish_search(const Sums& sums, const Vector& point, const Vector& gradient,
                     double smoothed) {
    constexpr std::uint64_t kMaxTrialCount = 12;
    const double slope = inner(gradient.data(), direction_.data(), columns_ + 1);
    const double decrease = smoothed_ - smoothed, resolution = kResolution * objective_;
    const double penalty_slope =
        settings_.alpha * inner(point_.data(), direction_.data(), columns_);
    const double penalty_curvature =
        settings_.alpha * inner(direction_.data(), direction_.data(), columns_);
    const std::vector<double> steps = search_.plan_steps();
    search_.narrow(search_.step, slope);
    for (std::size_t k = 0; k < steps.size(); ++k) {
      search_.narrow(steps[k],
                     penalty_slope + steps[k] * penalty_curvature + get_mean(sums.derivatives[k]));
    }
    // The proof can need a smaller gradient than the objective resolves, so tiny steps are trusted.
    const bool is_tiny = std::abs(search_.initial_slope) <= resolution && decrease >= -resolution;
    const bool is_last = ++search_.trial_count == kMaxTrialCount || !(search_.initial_slope < 0);
    if (!is_tiny && !search_.accepts(slope, decrease) && !(is_last && decrease > 0)) {
      search_.step = search_.estimate_minimum();
      if (is_last || !(search_.step > 0)) restart();
      return false;
    }
    Vector step = point, gradient_change = gradient;
    add_scaled(-1, point_.data(), step.data(), step.size());
    add_scaled(-1, gradient_.data(), gradient_change.data(), step.size());
    model_.add_pair(std::move(step), std::move(gradient_change));
    ++step_count_;
    return true;
  }

  void restart() {
    model_.clear_pairs();
    is_searching_ = false;
    idle_count_ += kMaxIdleCount / 10;
  }

  void set_curvature(const Sums& sums, Interrupt& interrupt) {
    // Where the loss is straight, this keeps a step from promising far more than the objective.
    constexpr double kDamping = 1e-6, kRounding = 1e-15;
    const auto damp = [&](double curvature, double slope) {
      const double damped = curvature + kDamping * slope * (slope / objective_);
      return std::isnormal(damped) ? damped : 1;
    };
    const double curvature = sums.scalars[Sums::kCurvature];
    Vector shift(columns_);  // the new mean less the center of the sums
    for (std::size_t j = 0; curvature > 0 && j < columns_; ++j) {
      shift[j] = sums.first_moments[j] / curvature - model_.mean[j];
      model_.mean[j] += shift[j];
    }
    const std::size_t stride = settings_.forms_hessian ? columns_ : 0;
    const auto get_entry = [&](std::size_t i, std::size_t j) {
      return get_mean(sums.second_moments[i * stride + j] - curvature * shift[i] * shift[j]);
    };
    if (settings_.forms_hessian) model_.scatter.emplace(columns_);
    for (std::size_t i = 0; i < columns_; ++i) {
      const double rounding = kRounding * get_mean(std::abs(sums.second_moments[i * stride + i]));
      model_.diagonal[i] = std::abs(get_entry(i, i)) + rounding;
      // With no penalty, only rounding would decide between a constant column and the intercept.
      if (settings_.alpha == 0 && settings_.fit_intercept)
        model_.diagonal[i] += 1e-12 * get_mean(curvature) * model_.mean[i] * model_.mean[i];
    }
    const double rank = sums.scalars[Sums::kCurvedRowCount];
    const double floor = model_.scatter ? 0 : find_diagonal_floor(model_.diagonal, rank, interrupt);
    for (std::size_t i = 0; i < columns_; ++i) {
      const double centered_slope = gradient_[i] - model_.mean[i] * gradient_[columns_];
      model_.diagonal[i] =
          damp(std::max(model_.diagonal[i], floor) + settings_.alpha, centered_slope);
      for (std::size_t j = i + 1; model_.scatter && j < columns_; ++j) {
        (*model_.scatter)[i][j] = get_entry(i, j);
      }
    }
    // The intercept has no penalty, so a slope that cancels to rounding would leave it undamped.
    const double min_slope = 1e-3 * std::sqrt(get_mean(sums.scalars[Sums::kSquaredDual]));
    model_.curvature = damp(get_mean(curvature), std::hypot(gradient_[columns_], min_slope));
  }

  // Two updates add residual/stiffness to a multiplier that no bound clips, so the two oldest can
  // be merged into one at their weighted mean.
  void update_multipliers(double row_gap) {
    constexpr double kNarrowing = 3, kFastReduction = 20, kMinRelativeStiffness = 1e-9;
    updates_.push_back({point_, stiffness_});
    if (updates_.size() > kMaxUpdateCount) {
      auto &older = updates_[0], &newer = updates_[1];
      const double fraction = newer.stiffness / (older.stiffness + newer.stiffness);
      for (std::size_t j = 0; j <= columns_; ++j) {
        newer.point[j] += fraction * (older.point[j] - newer.point[j]);
      }
      newer.stiffness = fraction * older.stiffness;
      updates_.pop_front();
    }
    const double initial = choose_stiffness(settings_.loss, settings_.residual_scale);
    if (row_gap > std::exchange(last_row_gap_, row_gap) / kFastReduction) {
      stiffness_ = std::max(stiffness_ / kNarrowing, kMinRelativeStiffness * initial);
    }
    if (stiffness_ > kMinRelativeStiffness * initial) idle_count_ = 0;
    correction_.clear();
    is_searching_ = false;
  }

  const BatchSettings settings_;
  const std::size_t columns_;
  const bool is_constrained_, has_bound_;

  QuadraticModel model_;
  Vector point_, gradient_, direction_;  // the iterate, and the smoothed problem's there
  Vector frozen_point_, correction_;     // whose sum is the iterate, unless the second is empty
  double smoothed_ = 0, stiffness_, last_row_gap_ = 0;
  std::deque<MultiplierUpdate> updates_;
  LineSearch search_;
  std::uint64_t is_searching_ = false, sums_dual_squares_ = false;
  std::uint64_t step_count_ = 0, idle_count_ = 0;

  Vector best_;
  Minorant minorant_;             // that gives lower_bound_
  std::vector<Minorant> bundle_;  // for L-BFGS: that one, and those of the latest passes
  double objective_ = kUnbounded, lower_bound_ = 0, reference_gap_ = kUnbounded;
};

}  // namespace
}  // namespace TAILSGD_LEVEL

template <>
std::unique_ptr<BatchSolver> make_batch_solver<TAILSGD_LEVEL::kLevel>(
    BatchSettings settings, std::span<const double> start) {
  if (start.size() < 2) refuse("the start needs at least one weight and an intercept");
  return std::make_unique<TAILSGD_LEVEL::TypedBatchSolver>(std::move(settings), start);
}

}  // namespace tailsgd
