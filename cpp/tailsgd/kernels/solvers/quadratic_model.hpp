// The matrix B of a quadratic model of the objective: a Hessian, or its diagonal with BFGS updates.
//
// With the total curvature h and the rows' mean μ under it, the Hessian is S + h·(μ, 1)·(μ, 1)ᵀ, as
// in hessian.hpp. Vectors have columns + 1 entries, and without an intercept the last is zero.
#pragma once

#include <deque>
#include <optional>

#include "tailsgd/domains.hpp"
#include "tailsgd/fields.hpp"
#include "tailsgd/kernels/solvers/symmetric.hpp"

namespace tailsgd::TAILSGD_LEVEL {

class QuadraticModel {
 public:
  QuadraticModel(std::size_t columns, bool fit_intercept, std::size_t max_pair_count);

  Vector mean;                       // μ
  double curvature = 1;              // h
  Vector diagonal;                   // of S, and positive
  std::optional<Symmetric> scatter;  // S, whose own diagonal is not read

  // Adds a step and the change of the gradient over it, unless their product is not positive.
  void add_pair(Vector step, Vector gradient_change);
  void clear_pairs() { pairs_.clear(); }

  // The step p that minimises ⟨gradient, p⟩ + pᵀ·B·p/2 with point + p in the domain.
  Vector compute_step(const Vector& point, const Vector& gradient, const Domain& domain,
                      Interrupt& interrupt);

  void fields(const FieldVisitor& visit);

 private:
  friend class ConstrainedStep;

  struct Pair {
    Vector step, gradient_change;
  };
  // The term weight·vector·vectorᵀ. `solution` and `gain` are its Sherman–Morrison update.
  struct RankOne {
    double weight;
    Vector vector, solution = {};
    double gain = 0;
  };

  // Sets the scale of the initial matrix, and the terms that it needs.
  void prepare(Interrupt& interrupt);
  // Makes the BFGS updates terms of their own, in O(pairs²·d).
  void expand_pairs();
  // B·v, without the pairs unless they are expanded.
  Vector multiply(const Vector& v) const;
  // Makes solve() invert that matrix plus diag(shift), which may be null.
  void factor(const double* shift, Interrupt& interrupt);
  void solve(Vector& x, std::size_t term_count) const;
  void solve(Vector& x) const { solve(x, terms_.size()); }
  double dot(const Vector& a, const Vector& b) const { return inner(a.data(), b.data(), a.size()); }

  const std::size_t columns_;
  const bool fit_intercept_;
  const std::size_t max_pair_count_;
  std::deque<Pair> pairs_;
  Vector normal_;  // the domain's multiplier at the last step, from which the next search starts

  double scale_ = 1;
  std::vector<RankOne> terms_;
  Vector pivots_;
  std::optional<Symmetric> cholesky_;
};

Vector compute_constrained_step(QuadraticModel& model, const Vector& point, const Vector& gradient,
                                const Domain& domain, Interrupt& interrupt);

}  // namespace tailsgd::TAILSGD_LEVEL
