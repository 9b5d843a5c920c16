#include "tailsgd/kernels/solvers/hessian.hpp"

#include <cmath>
#include <utility>

namespace tailsgd::TAILSGD_LEVEL {

namespace {

constexpr double kSampledRowsPerColumn = 16, kMinSampleSize = 2000, kSampleGrowth = 1.5;

}  // namespace

double find_diagonal_floor(std::span<const double> entries, double rank, Interrupt& interrupt) {
  constexpr int kMaxStepCount = 20;
  double level = kUnbounded;
  for (int step = 0; step < kMaxStepCount; ++step) {
    interrupt.check();
    const double below = sum_over(
        entries.size(), [&](std::size_t j) { return entries[j] < level ? entries[j] : 0; });
    const double above =
        sum_over(entries.size(), [&](std::size_t j) { return entries[j] < level ? 0.0 : 1.0; });
    if (above >= rank) return 0;
    const double previous = std::exchange(level, below / (rank - above));
    if (level > 0.9 * previous) break;
  }
  return level;
}

NewtonSystem::NewtonSystem(Risk& risk, Factoring factoring)
    : risk_(risk),
      design_(risk.design),
      factoring_(factoring),
      size_(design_.columns),
      sample_size_(std::max(kSampledRowsPerColumn * static_cast<double>(size_), kMinSampleSize)) {
  if (factoring == Factoring::rows) row_products_ = design_.row_products();
}

Vector NewtonSystem::direction(const Vector& curvatures, const Vector& gradient) {
  curvatures_ = factoring_ == Factoring::sampled_columns ? sample(curvatures) : curvatures.data();
  mean_ = design_.combine(curvatures_);
  total_ = mean_[size_];
  for (double& entry : mean_) entry = total_ > 0 ? entry / total_ : 0;

  Vector x = design_.zeros();
  add_scaled(-1, gradient.data(), x.data(), size_);
  if (risk_.fit_intercept) add_scaled(gradient[size_], mean_.data(), x.data(), size_);
  if (factoring_ == Factoring::columns || factoring_ == Factoring::sampled_columns) {
    with_mean(invert_by_columns())(x);
  } else {
    conjugate_gradients(with_mean(row_products_ ? invert_by_rows() : invert_diagonal()), x);
  }
  if (risk_.fit_intercept) {
    // With no curvature any length is a guess, which the line search corrects.
    x[size_] = -gradient[size_] / (total_ > 0 ? total_ : 1) - along_mean(x);
  }
  return x;
}

// Far from the optimum a rough Hessian does as well as the true one. This picks rows at even
// intervals of the running total of curvature, more each time, until it picks them all.
const double* NewtonSystem::sample(const Vector& curvatures) {
  const double sample_size = sample_size_;
  sample_size_ *= kSampleGrowth;
  if (2 * sample_size > static_cast<double>(std::ranges::count_if(curvatures, kNotZero)))
    return curvatures.data();
  const double interval = sum_of(curvatures.data(), design_.rows) / sample_size;
  sampled_.resize(design_.rows);
  double position = 0.5, passed = 0;
  for (std::size_t i = 0; i < design_.rows; ++i) {
    position += curvatures[i] * (1 / interval);
    const double marks = static_cast<double>(static_cast<std::int64_t>(position));
    sampled_[i] = (marks - std::exchange(passed, marks)) * interval;
  }
  return sampled_.data();
}

NewtonSystem::Inverse NewtonSystem::invert_by_columns() {
  Symmetric s = design_.scatter(curvatures_, mean_);
  for (std::size_t j = 0; j < size_; ++j) s[j][j] = std::abs(s[j][j]) + risk_.alpha;
  s.factor(*design_.interrupt);
  return [s = std::move(s)](Vector& x) { s.solve(x.data()); };
}

// With A's rows √curvatureᵢ·(xᵢ − μ), S⁻¹ = (I − Aᵀ·(alpha·I + A·Aᵀ)⁻¹·A)/alpha (Woodbury). That is
// positive definite only if alpha is above the rounding in A·Aᵀ, so a smaller one is raised.
NewtonSystem::Inverse NewtonSystem::invert_by_rows() {
  constexpr double kRounding = 1e-14;
  const Symmetric& products = *row_products_;
  std::vector<std::size_t> curved;
  Vector roots, at_mean(design_.rows), terms(design_.rows);
  double trace = 0;
  for (std::size_t row = 0; row < design_.rows; ++row) {
    if (curvatures_[row] == 0) continue;
    curved.push_back(row);
    roots.push_back(std::sqrt(curvatures_[row]));
    trace += curvatures_[row] * products[row][row];
  }
  const double ridge = std::max(risk_.alpha, kRounding * trace), mean_norm = along_mean(mean_);
  mean_[size_] = 0;
  design_.score(mean_, at_mean.data());
  Symmetric small(curved.size());
  for (std::size_t i = 0; i < curved.size(); ++i) {
    for (std::size_t j = i; j < curved.size(); ++j) {
      const std::size_t p = curved[i], q = curved[j];
      small[i][j] = roots[i] * roots[j] * (products[p][q] - at_mean[p] - at_mean[q] + mean_norm);
    }
    small[i][i] += ridge;
  }
  small.factor(*design_.interrupt);

  return [=, this, small = std::move(small)](Vector& x) mutable {
    x[size_] = -along_mean(x);
    design_.score(x, terms.data());
    Vector u(curved.size());
    for (std::size_t i = 0; i < u.size(); ++i) u[i] = roots[i] * terms[curved[i]];
    small.solve(u.data());
    std::ranges::fill(terms, 0);
    for (std::size_t i = 0; i < u.size(); ++i) terms[curved[i]] = roots[i] * u[i];
    const Vector part = design_.combine(terms.data());
    for (std::size_t j = 0; j < size_; ++j) {
      x[j] = (x[j] - (part[j] - part[size_] * mean_[j])) / ridge;
    }
  };
}

NewtonSystem::Inverse NewtonSystem::invert_diagonal() {
  Vector inverses = design_.squares(curvatures_);
  for (std::size_t j = 0; j < size_; ++j) {
    inverses[j] = std::abs(inverses[j] - total_ * mean_[j] * mean_[j]);
  }
  const auto rank = std::count_if(curvatures_, curvatures_ + design_.rows, kNotZero);
  const double level =
      find_diagonal_floor({inverses.data(), size_}, static_cast<double>(rank), *design_.interrupt);
  for (double& entry : inverses) entry = 1 / (std::max(entry, level) + risk_.alpha);
  return [this, inverses = std::move(inverses)](Vector& x) {
    for (std::size_t j = 0; j < size_; ++j) x[j] *= inverses[j];
  };
}

// Turns S⁻¹ into (S + h·μ·μᵀ)⁻¹ where there is no intercept (Sherman and Morrison).
NewtonSystem::Inverse NewtonSystem::with_mean(Inverse inverse) const {
  if (risk_.fit_intercept) return inverse;
  Vector solved = mean_;
  inverse(solved);
  const double factor = total_ / (1 + total_ * along_mean(solved));
  return [=, this, inverse = std::move(inverse)](Vector& x) {
    inverse(x);
    add_scaled(-factor * along_mean(x), solved.data(), x.data(), size_);
  };
}

// S·v with a free intercept, and H·v with none.
Vector NewtonSystem::multiply(Vector& v) {
  v[size_] = risk_.fit_intercept ? -along_mean(v) : 0;
  Vector product = design_.gram_product(curvatures_, v);
  add_scaled(risk_.alpha, v.data(), product.data(), size_);
  if (risk_.fit_intercept) add_scaled(-product[size_], mean_.data(), product.data(), size_);
  return product;
}

// `x` holds the right-hand side, and then the solution. The steps stop once the latest adds little
// to the fall of the quadratic model (Nash and Sofer, 1990).
void NewtonSystem::conjugate_gradients(const Inverse& precondition, Vector& x) {
  constexpr double kSmallFraction = 0.1;
  constexpr int kMaxStepCount = 500;
  Vector residual = std::exchange(x, design_.zeros()), search = x;
  double previous = 1, decrease = 0;
  for (int step = 1; step <= kMaxStepCount; ++step) {
    design_.interrupt->check();
    Vector scaled = residual;
    precondition(scaled);
    const double size = inner(residual.data(), scaled.data(), size_);
    const double keep = size / std::exchange(previous, size);
    for (std::size_t j = 0; j < size_; ++j) search[j] = scaled[j] + keep * search[j];
    const Vector product = multiply(search);
    const double length = size / inner(search.data(), product.data(), size_);
    if (!std::isfinite(length) || length == 0) return;
    add_scaled(length, search.data(), x.data(), size_);
    add_scaled(-length, product.data(), residual.data(), size_);
    decrease += length * size;
    if (step * length * size <= kSmallFraction * decrease) return;
  }
}

}  // namespace tailsgd::TAILSGD_LEVEL
