#include "tailsgd/kernels/solvers/pass_sums.hpp"

#include "tailsgd/kernels/checked_sweep.hpp"
#include "tailsgd/kernels/solvers/scatter.hpp"
#include "tailsgd/solvers/duals.hpp"

namespace tailsgd {
namespace TAILSGD_LEVEL {
namespace {

// One thread's part of a pass.
class alignas(kCacheLine) PassAccumulator {
  using Sums = PassSums<double>;

 public:
  PassAccumulator(const Dataset& data, const Loss& loss, Target target, const PassRequest& request)
      : data_(data),
        loss_(loss),
        dual_(make_dual(loss)),
        target_(target),
        request_(request),
        columns_(data.columns()),
        vector_count_(request.vectors.size() / (columns_ + 1)),
        scores_(vector_count_ * kSweepRows),
        derivatives_(request.steps.size()) {
    for (std::size_t side = 0; side <= request.fit_intercept; ++side) {
      gradients_[side].resize(padded(columns_));
    }
    if (request.hessian != HessianPart::none) first_moments_.resize(padded(columns_));
    if (request.hessian == HessianPart::diagonal) squares_.resize(padded(columns_));
    if (request.hessian == HessianPart::full) scatter_.emplace(request.center.data(), columns_);
    if (request.sums_dual_squares) dual_squares_.resize(columns_);
  }

  template <class M>
  void add(const M& matrix, auto rows, Interrupt& interrupt) {
    const WeightTable<double> table{request_.vectors.data(), vector_count_, columns_ + 1, 1};
    score_block(matrix, rows, table, {scores_.data(), kSweepRows});
    gather_labels(data_, rows, targets_);
    if (data_.weights) gather(data_.weights, rows, weights_);
    differentiate(rows.size());

    for (std::size_t side = 0; side <= request_.fit_intercept; ++side) {
      active_.select(rows, weighted_duals_, [&](double dual) { return is_on_side(dual, side); });
      add_block(matrix, active_.rows(), active_.factors(), gradients_[side].data());
    }
    for (std::size_t i = 0; request_.sums_dual_squares && i < rows.size(); ++i) {
      if (weighted_duals_[i] == 0) continue;
      for_each_entry(matrix[rows[i]], [&](std::size_t j, double x) {
        dual_squares_[j] += weighted_duals_[i] * x * (duals_[i] * x);
      });
    }
    if (request_.hessian == HessianPart::none) return;
    active_.select(rows, curvatures_, kNotZero);
    scalars_[Sums::kCurvedRowCount] += static_cast<double>(active_.rows().size());
    add_block(matrix, active_.rows(), active_.factors(), first_moments_.data());
    for (std::size_t i = 0; i < active_.rows().size(); ++i) {
      const auto row = matrix[active_.rows()[i]];
      const double curvature = active_.factors()[i];
      if (scatter_) {
        scatter_->add(row, curvature, interrupt);
        continue;
      }
      for_each_entry(row, [=, sums = squares_.data(), center = request_.center.data()](
                              std::size_t j, double x) {
        if constexpr (!M::kSparse) x -= center[j];
        sums[j] += curvature * x * x;
      });
    }
  }

  void add_to(const Sums& sums) {
    add_scaled(1, scalars_, sums.scalars.data(), Sums::kScalarCount);
    add_scaled(1, derivatives_.data(), sums.derivatives.data(), derivatives_.size());
    add_scaled(1, dual_squares_.data(), sums.dual_squares.data(), dual_squares_.size());
    for (std::size_t side = 0; side <= request_.fit_intercept; ++side) {
      double* tangent = &sums.tangents[side * (columns_ + 2)];
      add_scaled(1, gradients_[side].data(), tangent, columns_);
      tangent[columns_] += dual_sums_[side];
      tangent[columns_ + 1] -= conjugate_sums_[side];
    }
    const double curvature = scalars_[Sums::kCurvature];
    if (request_.hessian == HessianPart::none || curvature == 0) return;
    add_scaled(1, first_moments_.data(), sums.first_moments.data(), columns_);
    Vector& mean = first_moments_;
    for (double& entry : mean) entry /= curvature;
    if (scatter_) {
      const Symmetric& scatter = scatter_->finish(mean.data());
      for (std::size_t i = 0; i < columns_; ++i) {
        add_scaled(1, scatter[i] + i, &sums.second_moments[i * columns_ + i], columns_ - i);
      }
      return;
    }
    const double uncentered = is_sparse(data_.features) ? curvature : 0;
    for (std::size_t j = 0; j < columns_; ++j) {
      const double center = request_.center[j];
      sums.second_moments[j] += squares_[j] - uncentered * center * (2 * mean[j] - center);
    }
  }

 private:
  bool is_on_side(double dual, std::size_t side) const {
    return request_.fit_intercept ? (side ? dual < 0 : dual > 0) : dual != 0;
  }

  // From a block's scores to its duals and curvatures, and the sums that need no more of its rows.
  [[gnu::noinline]] void differentiate(std::size_t count) {
    target_.apply(targets_, count, targets_);
    if (!data_.weights) std::fill_n(weights_, count, 1.0);
    for (std::size_t i = 0; i < count; ++i) weights_[i] *= target_.get_weight_factor(targets_[i]);
    const std::size_t point = request_.stiffnesses.size() - 1;
    for (std::size_t k = 0; k < vector_count_; ++k) {
      // Scores become residuals. A row with no weight gets 0, since its score may overflow.
      const double intercept = request_.vectors[k * (columns_ + 1) + columns_],
                   is_point = k <= point;
      double* scores = &scores_[k * kSweepRows];
      for (std::size_t i = 0; i < count; ++i) {
        scores[i] = weights_[i] > 0 ? scores[i] + (intercept - is_point * targets_[i]) : 0;
      }
    }
    double* const residuals = &scores_[point * kSweepRows];
    if (request_.has_correction) add_scaled(1, residuals + kSweepRows, residuals, count);
    const double* changes = &scores_[(vector_count_ - 1) * kSweepRows];
    const double stiffness = request_.stiffnesses[point];
    double multipliers[kSweepRows] = {}, conjugates[kSweepRows], losses[kSweepRows];
    const auto sum_weighted = [&](auto term) __attribute__((always_inline)) {
      return sum_over(count, [&](std::size_t i)
                                 __attribute__((always_inline)) { return weights_[i] * term(i); });
    };
    std::visit(
        [&](const auto dual) {
          for (std::size_t k = 0; k < point; ++k) {
            const double earlier = request_.stiffnesses[k], *own = &scores_[k * kSweepRows];
            for (std::size_t i = 0; i < count; ++i) {
              multipliers[i] = dual.smoothed(multipliers[i], own[i], targets_[i], earlier).slope;
            }
          }
          for (std::size_t i = 0; i < count; ++i) {
            const auto [slope, curvature] =
                dual.smoothed(multipliers[i], residuals[i], targets_[i], stiffness);
            duals_[i] = slope;
            weighted_duals_[i] = weights_[i] * slope;
            curvatures_[i] = weights_[i] * curvature;
          }
          for (std::size_t k = 0; k < derivatives_.size(); ++k) {
            const double step = request_.steps[k];
            derivatives_[k] += sum_weighted([&](std::size_t i) __attribute__((always_inline)) {
              const double residual = residuals[i] + step * changes[i];
              return changes[i] *
                     dual.smoothed(multipliers[i], residual, targets_[i], stiffness).slope;
            });
          }
        },
        dual_);
    std::visit(
        [&](const auto loss) {
          for (std::size_t i = 0; i < count; ++i) {
            losses[i] = loss.value(residuals[i] + targets_[i], targets_[i]);
            conjugates[i] = loss.conjugate(duals_[i], targets_[i]);
          }
        },
        loss_);

    const auto get_tangent = [&](std::size_t i) {
      return duals_[i] * (residuals[i] + targets_[i]) - conjugates[i];
    };
    const double loss = sum_weighted([&](std::size_t i) { return losses[i]; });
    scalars_[Sums::kLoss] += loss;
    scalars_[Sums::kSquaredDual] += inner(weighted_duals_, duals_, count);
    scalars_[Sums::kCurvature] += sum_of(curvatures_, count);
    if (stiffness == 0) {
      scalars_[Sums::kSmoothedLoss] += loss;
    } else {
      scalars_[Sums::kRowGap] += loss - sum_weighted(get_tangent);
      scalars_[Sums::kSmoothedLoss] += sum_weighted([&](std::size_t i) {
        const double change = duals_[i] - multipliers[i];
        return get_tangent(i) - stiffness / 2 * change * change;
      });
    }
    for (std::size_t side = 0; side <= request_.fit_intercept; ++side) {
      const auto sum_side = [&, sign = side ? -1.0 : 1.0](const double* terms) {
        if (!request_.fit_intercept) return inner(weights_, terms, count);
        return sum_weighted([&](std::size_t i) { return sign * duals_[i] > 0 ? terms[i] : 0; });
      };
      dual_sums_[side] += sum_side(duals_);
      conjugate_sums_[side] += sum_side(conjugates);
    }
  }

  const Dataset& data_;
  const Loss loss_;
  const Dual dual_;
  const Target target_;
  const PassRequest& request_;
  const std::size_t columns_, vector_count_;

  // Of the current block.
  Vector scores_;
  double targets_[kSweepRows], weights_[kSweepRows];
  double duals_[kSweepRows], weighted_duals_[kSweepRows], curvatures_[kSweepRows];
  ActiveRows<double> active_{kSweepRows};

  double scalars_[Sums::kScalarCount] = {}, dual_sums_[2] = {}, conjugate_sums_[2] = {};
  Vector derivatives_, gradients_[2], first_moments_, squares_, dual_squares_;
  std::optional<ScatterSum> scatter_;
};

}  // namespace
}  // namespace TAILSGD_LEVEL

using namespace TAILSGD_LEVEL;

template <>
std::vector<double> compute_pass_sums<kLevel>(const Dataset& data, const Loss& loss, Target target,
                                              const PassRequest& request, std::size_t threads,
                                              Interrupt& interrupt) {
  const std::size_t columns = data.columns();
  const std::size_t vector_count =
      request.stiffnesses.size() + request.has_correction + !request.steps.empty();
  if (request.stiffnesses.empty() || request.vectors.size() != vector_count * (columns + 1) ||
      request.center.size() != (request.hessian == HessianPart::none ? 0 : columns)) {
    refuse("the pass request does not match ", columns, " columns");
  }
  std::vector<PassAccumulator> parts;
  while (parts.size() < sweep_parts(data.features, threads)) {
    parts.emplace_back(data, loss, target, request);
  }
  checked_sweep(data.features, parts.size(), interrupt,
                [&](const auto& typed, auto rows, std::size_t part) {
                  parts[part].add(typed, rows, interrupt);
                });
  std::vector<double> flat(PassSums<double>(request, columns, nullptr).size);
  for (PassAccumulator& part : parts) part.add_to({request, columns, flat.data()});
  return flat;
}

}  // namespace tailsgd
