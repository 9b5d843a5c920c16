// The linear systems of Newton's method.
#pragma once

#include <functional>
#include <optional>

#include "tailsgd/kernels/solvers/risk.hpp"

namespace tailsgd::TAILSGD_LEVEL {

// What is factored. All but the last are nearly indifferent to the columns' scales and
// correlations.
enum class Factoring {
  columns,          // the Hessian itself, in O(d²) memory
  sampled_columns,  // the same, from a growing sample of the rows
  rows,      // the rows' inner products, in O(n²) memory, to precondition conjugate gradients
  diagonal,  // nothing but the diagonal, to precondition conjugate gradients
};

// With fewer curved rows than columns, most of the Hessian's eigenvalues equal alpha. Scaling every
// column would spread that cluster out, so a diagonal preconditioner's entries are raised to the T
// with Σ min(entry/T, 1) = rank. It is zero if there are too few entries for that.
double find_diagonal_floor(std::span<const double> entries, double rank, Interrupt& interrupt);

// H = alpha·I + Σ curvatureᵢ·(xᵢ, 1)·(xᵢ, 1)ᵀ, with no alpha for the intercept.
//
// Let h be the total curvature and μ the rows' mean under it. In the weights and the score at μ,
// c = b + ⟨w, μ⟩, H splits into h and S = alpha·I + Σ curvatureᵢ·(xᵢ − μ)·(xᵢ − μ)ᵀ. With a free
// intercept those are two separate systems. With none, c = ⟨w, μ⟩ and H = S + h·μ·μᵀ.
class NewtonSystem {
 public:
  NewtonSystem(Risk& risk, Factoring factoring);

  // −H⁻¹·gradient.
  Vector direction(const Vector& curvatures, const Vector& gradient);

 private:
  using Inverse = std::function<void(Vector&)>;  // applies an inverse in place

  // S⁻¹, or a stand-in for it.
  Inverse invert_by_columns();
  Inverse invert_by_rows();
  Inverse invert_diagonal();

  const double* sample(const Vector& curvatures);
  Inverse with_mean(Inverse inverse) const;
  Vector multiply(Vector& v);
  void conjugate_gradients(const Inverse& precondition, Vector& x);
  double along_mean(const Vector& x) const { return inner(mean_.data(), x.data(), size_); }

  Risk& risk_;
  Design& design_;
  const Factoring factoring_;
  const std::size_t size_;
  double sample_size_;
  Vector sampled_;
  std::optional<Symmetric> row_products_;
  const double* curvatures_ = nullptr;
  Vector mean_;       // μ
  double total_ = 0;  // h
};

}  // namespace tailsgd::TAILSGD_LEVEL
