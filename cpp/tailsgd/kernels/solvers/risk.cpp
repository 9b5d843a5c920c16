#include "tailsgd/kernels/solvers/risk.hpp"

#include "tailsgd/errors.hpp"
#include "tailsgd/kernels/blocks.hpp"

namespace tailsgd {
namespace TAILSGD_LEVEL {

Risk::Risk(const Objective& objective, std::size_t threads, Interrupt& interrupt)
    : design(objective.data.features, threads, interrupt),
      loss(objective.loss),
      dual(make_dual(loss)),
      smoothness(std::visit([](auto typed) { return typed.kSmoothness; }, loss)),
      alpha(objective.alpha),
      fit_intercept(objective.fit_intercept),
      targets(design.per_row()),
      shares(design.per_row(1 / static_cast<double>(design.rows))) {
  gather_labels(objective.data, ConsecutiveRows{0, design.rows}, targets.data());
  objective.target.apply(targets.data(), design.rows, targets.data());
  const bool has_weights = objective.data.weights || objective.target.positive_weight != 1;
  for (std::size_t i = 0; has_weights && i < design.rows; ++i) {
    shares[i] = objective.data.weight(i) * objective.target.get_weight_factor(targets[i]);
  }
  const double total = has_weights ? sum_of(shares.data(), design.rows) : 1;
  if (!(total > 0 && total < kUnbounded)) refuse("the weights must have a positive, finite sum");
  for (std::size_t i = 0; has_weights && i < design.rows; ++i) {
    shares[i] /= total;
    if (shares[i] > 0) continue;
    has_weightless_rows_ = true;
    targets[i] = 1;  // valid for every loss, and too small to overflow one
  }
  sample_rows();
}

void Risk::sample_rows() {
  constexpr std::size_t kSampleSize = 256;
  const std::size_t spacing = design.rows / kSampleSize + 1;
  std::vector<double> sample;
  for (std::size_t i = 0; i < design.rows; i += shares[i] > 0 ? spacing : 1) {
    if (!(shares[i] > 0)) continue;
    std::visit(
        [&](const auto& matrix) {
          const auto entries = static_cast<double>(matrix[i].size);
          typical_row.norm += sum_of_squares<double>(matrix[i].values, matrix[i].size);
          typical_row.entries += entries;
          typical_row.squared_entries += entries * entries;
        },
        design.matrix);
    sample.push_back(targets[i]);
  }
  for (double* sum : {&typical_row.norm, &typical_row.entries, &typical_row.squared_entries}) {
    *sum /= static_cast<double>(sample.size());
  }

  // A regression loss with a bounded slope ignores outliers, so its start and its scale must too.
  const bool is_robust =
      std::holds_alternative<Huber>(loss) || std::holds_alternative<EpsilonInsensitive>(loss);
  const auto find_median = [&] {
    std::ranges::nth_element(sample, sample.begin() + sample.size() / 2);
    return sample[sample.size() / 2];
  };
  // Summing differences from one target makes the mean of equal targets exact.
  if (fit_intercept) baseline = is_robust ? find_median() : sample[0];
  if (fit_intercept && !is_robust) {
    baseline +=
        sum_over(design.rows, [&](std::size_t i) { return shares[i] * (targets[i] - baseline); });
  }
  if (is_robust) {
    constexpr double kDeviationsPerMedian = 1.48;  // of a normal distribution
    for (double& target : sample) target = std::abs(target - baseline);
    spread = kDeviationsPerMedian * find_median();
  }
  if (spread == 0) {
    spread = std::sqrt(sum_over(design.rows, [&](std::size_t i) {
      return shares[i] * (targets[i] - baseline) * (targets[i] - baseline);
    }));
  }
  stiffness = choose_stiffness(loss, spread);
}

double Risk::constant_model_loss(double score) const {
  Vector residuals = design.per_row(score);
  add_scaled(-1, targets.data(), residuals.data(), design.rows);
  return mean_loss(residuals);
}

void Risk::score(const Vector& model, Vector& scores) {
  design.score(model, scores.data());
  if (!has_weightless_rows_) return;
  for (std::size_t i = 0; i < design.rows; ++i) scores[i] = shares[i] > 0 ? scores[i] : 0;
}

void Risk::find_residuals(const Vector& model, Vector& residuals) {
  score(model, residuals);
  add_scaled(-1, targets.data(), residuals.data(), design.rows);
}

double Risk::penalty(const Vector& model) const {
  return alpha / 2 * inner(model.data(), model.data(), design.columns);
}

double Risk::mean_loss(const Vector& residuals) const {
  design.interrupt->check();
  return std::visit(
      [&](auto typed) {
        return sum_over(design.rows, [&](std::size_t i) __attribute__((always_inline)) {
          return shares[i] * typed.value(residuals[i] + targets[i], targets[i]);
        });
      },
      loss);
}

double Risk::mean_conjugate(const Vector& duals) const {
  design.interrupt->check();
  return std::visit(
      [&](auto typed) {
        return sum_over(design.rows, [&](std::size_t i) __attribute__((always_inline)) {
          return shares[i] * typed.conjugate(duals[i], targets[i]);
        });
      },
      loss);
}

Vector Risk::combine(const Vector& duals) {
  scratch_.resize(design.rows);
  for (std::size_t i = 0; i < design.rows; ++i) scratch_[i] = shares[i] * duals[i];
  return design.combine(scratch_.data());
}

Minorant Risk::minorant(const Vector& duals, const Vector& combined) {
  std::vector<double> slope(combined.begin(), combined.begin() + design.columns);
  if (!fit_intercept) return {-mean_conjugate(duals), std::move(slope)};
  const double excess = sum_over(design.rows, [&](std::size_t i) { return shares[i] * duals[i]; });
  if (excess == 0) return {-mean_conjugate(duals), std::move(slope)};

  const double sign = std::copysign(1.0, excess);
  scratch_.resize(design.rows);
  for (std::size_t i = 0; i < design.rows; ++i) {
    scratch_[i] = shares[i] * (sign * duals[i] > 0 ? duals[i] : 0);
  }
  const Vector heavier = design.combine(scratch_.data());
  const double cut = std::min(excess / heavier[design.columns], 1.0);
  add_scaled(-cut, heavier.data(), slope.data(), design.columns);
  for (std::size_t i = 0; i < design.rows; ++i) {
    scratch_[i] = duals[i] * (sign * duals[i] > 0 ? 1 - cut : 1);
  }
  return {-mean_conjugate(scratch_), std::move(slope)};
}

double Risk::lower_bound(const Vector& duals, const Vector& combined, const Vector* model) {
  Minorant plane = minorant(duals, combined);
  if (model) {
    scratch_.resize(design.rows);
    for (std::size_t i = 0; i < design.rows; ++i) scratch_[i] = shares[i] * duals[i] * duals[i];
    absorb_rounding(plane, alpha, model->data(), design.squares(scratch_.data()).data());
  }
  return compute_lower_bound(plane, alpha, Unconstrained{});
}

bool Risk::is_rounding_significant(const Vector& duals, double gap) const {
  const double squared_dual =
      sum_over(design.rows, [&](std::size_t i) { return shares[i] * duals[i] * duals[i]; });
  return tailsgd::is_rounding_significant(typical_row.norm, squared_dual, alpha, gap);
}

}  // namespace TAILSGD_LEVEL

using namespace TAILSGD_LEVEL;

template <>
Minorant minorant_at<kLevel>(const Objective& objective, std::span<const double> w,
                             std::size_t threads, Interrupt& interrupt) {
  Risk risk(objective, threads, interrupt);
  Vector slopes(risk.design.rows);
  risk.score(risk.design.model(w), slopes);
  std::visit(
      [&](auto typed) {
        for (std::size_t i = 0; i < slopes.size(); ++i) {
          slopes[i] = typed.slope(slopes[i], risk.targets[i]);
        }
      },
      risk.loss);
  return risk.minorant(slopes, risk.combine(slopes));
}

}  // namespace tailsgd
