#include "tailsgd/kernels/solvers/quadratic_model.hpp"

#include "tailsgd/errors.hpp"

namespace tailsgd::TAILSGD_LEVEL {

QuadraticModel::QuadraticModel(std::size_t columns, bool fit_intercept, std::size_t max_pair_count)
    : mean(columns),
      diagonal(columns, 1),
      columns_(columns),
      fit_intercept_(fit_intercept),
      max_pair_count_(max_pair_count) {}

void QuadraticModel::add_pair(Vector step, Vector gradient_change) {
  const double product = dot(step, gradient_change);
  if (max_pair_count_ == 0 || !(product > 0 && std::isnormal(product))) return;
  if (pairs_.size() == max_pair_count_) pairs_.pop_front();
  pairs_.push_back({std::move(step), std::move(gradient_change)});
}

Vector QuadraticModel::compute_step(const Vector& point, const Vector& gradient,
                                    const Domain& domain, Interrupt& interrupt) {
  prepare(interrupt);
  if (!std::holds_alternative<Unconstrained>(domain)) {
    expand_pairs();
    return compute_constrained_step(*this, point, gradient, domain, interrupt);
  }
  // The two-loop recursion (Nocedal, 1980).
  factor(nullptr, interrupt);
  Vector step(columns_ + 1);
  add_scaled(-1, gradient.data(), step.data(), step.size());
  std::vector<double> coefficients(pairs_.size()), products(pairs_.size());
  for (std::size_t k = pairs_.size(); k-- > 0;) {
    products[k] = dot(pairs_[k].step, pairs_[k].gradient_change);
    coefficients[k] = dot(pairs_[k].step, step) / products[k];
    add_scaled(-coefficients[k], pairs_[k].gradient_change.data(), step.data(), step.size());
  }
  solve(step);
  for (std::size_t k = 0; k < pairs_.size(); ++k) {
    const double correction = coefficients[k] - dot(pairs_[k].gradient_change, step) / products[k];
    add_scaled(correction, pairs_[k].step.data(), step.data(), step.size());
  }
  return step;
}

void QuadraticModel::prepare(Interrupt& interrupt) {
  scale_ = 1;
  terms_.clear();
  if (!fit_intercept_) {
    terms_.push_back({curvature, mean});
    terms_[0].vector.push_back(0);
  }
  if (pairs_.empty()) return;
  const auto& [step, gradient_change] = pairs_.back();
  factor(nullptr, interrupt);
  Vector solution = gradient_change;
  solve(solution);
  const double scale = dot(gradient_change, solution) / dot(step, gradient_change);
  if (scale > 0 && std::isfinite(scale)) scale_ = scale;
  for (RankOne& term : terms_) term.weight *= scale_;
}

void QuadraticModel::expand_pairs() {
  for (const auto& [step, gradient_change] : pairs_) {
    Vector product = multiply(step);
    const double step_curvature = dot(step, product);
    if (!(step_curvature > 0)) continue;
    terms_.push_back({1 / dot(step, gradient_change), gradient_change});
    terms_.push_back({-1 / step_curvature, std::move(product)});
  }
}

Vector QuadraticModel::multiply(const Vector& v) const {
  Vector product(columns_ + 1);
  for (std::size_t i = 0; i < columns_; ++i) product[i] = scale_ * diagonal[i] * v[i];
  for (std::size_t i = 0; scatter && i < columns_; ++i) {
    const double* row = (*scatter)[i] + i + 1;
    product[i] += scale_ * inner(row, &v[i + 1], columns_ - i - 1);
    add_scaled(scale_ * v[i], row, &product[i + 1], columns_ - i - 1);
  }
  if (fit_intercept_) {
    product[columns_] = scale_ * curvature * (v[columns_] + dot(mean, v));
    add_scaled(product[columns_], mean.data(), product.data(), columns_);
  }
  for (const RankOne& term : terms_) {
    add_scaled(term.weight * dot(term.vector, v), term.vector.data(), product.data(), v.size());
  }
  return product;
}

void QuadraticModel::factor(const double* shift, Interrupt& interrupt) {
  pivots_ = diagonal;
  if (shift) add_scaled(1 / scale_, shift, pivots_.data(), columns_);
  if (scatter) {
    cholesky_ = scatter;
    for (std::size_t j = 0; j < columns_; ++j) (*cholesky_)[j][j] = pivots_[j];
    cholesky_->factor(interrupt);
  }
  for (std::size_t k = 0; k < terms_.size(); ++k) {
    interrupt.check();
    RankOne& term = terms_[k];
    term.solution = term.vector;
    solve(term.solution, k);
    term.gain = 1 / (1 / term.weight + dot(term.vector, term.solution));
  }
}

void QuadraticModel::solve(Vector& x, std::size_t term_count) const {
  std::vector<double> coefficients(term_count);
  for (std::size_t k = 0; k < term_count; ++k) {
    coefficients[k] = terms_[k].gain * dot(terms_[k].solution, x);
  }
  if (fit_intercept_) add_scaled(-x[columns_], mean.data(), x.data(), columns_);
  if (scatter) {
    cholesky_->solve(x.data());
  } else {
    for (std::size_t j = 0; j < columns_; ++j) x[j] /= pivots_[j];
  }
  x[columns_] = fit_intercept_ ? x[columns_] / curvature - dot(mean, x) : 0;
  for (double& entry : x) entry *= 1 / scale_;
  for (std::size_t k = 0; k < term_count; ++k) {
    add_scaled(-coefficients[k], terms_[k].solution.data(), x.data(), x.size());
  }
}

void QuadraticModel::fields(const FieldVisitor& visit) {
  std::uint64_t counts[] = {pairs_.size(), !normal_.empty()};
  visit("model.counts", std::span<std::uint64_t>(counts));
  if (counts[0] > max_pair_count_) refuse("the saved state has too many BFGS pairs");
  pairs_.resize(counts[0], {Vector(columns_ + 1), Vector(columns_ + 1)});
  normal_.resize(counts[1] ? columns_ : 0);
  visit("model.mean", std::span(mean));
  visit("model.curvature", std::span(&curvature, 1));
  visit("model.diagonal", std::span(diagonal));
  visit("model.normal", std::span(normal_));
  for (std::size_t k = 0; k < pairs_.size(); ++k) {
    visit(message("model.step", k), std::span(pairs_[k].step));
    visit(message("model.gradient_change", k), std::span(pairs_[k].gradient_change));
  }
}

}  // namespace tailsgd::TAILSGD_LEVEL
