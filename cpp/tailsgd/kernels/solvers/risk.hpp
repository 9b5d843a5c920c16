// The objective as the exact solvers use it: its value at a model, and lower bounds from duals.
#pragma once

#include "tailsgd/kernels/solvers/design.hpp"
#include "tailsgd/solvers/duals.hpp"
#include "tailsgd/solvers/exact.hpp"

namespace tailsgd::TAILSGD_LEVEL {

// Means over a sample of the rows that have weight: of ‖x‖², of the entry count, and of its square.
struct TypicalRow {
  double norm = 0, entries = 0, squared_entries = 0;
};

// Residuals are z − y, one a row. For a row at the hinge's kink they keep digits that z would lose.
class Risk {
 public:
  Risk(const Objective& objective, std::size_t threads, Interrupt& interrupt);

  Design design;
  const Loss loss;
  const Dual dual;
  const double smoothness, alpha;
  const bool fit_intercept;
  Vector targets, shares;  // yᵢ, and sᵢ/Σ sᵢ

  TypicalRow typical_row;
  // The score of a good constant model, which is 0 with no intercept, and its typical residual.
  double baseline = 0, spread = 0;
  double stiffness = 0;  // with which Newton's method starts to smooth the loss, if it must

  double constant_model_loss(double score) const;

  // Both give a row with no weight a score of zero, since its true one may overflow.
  void score(const Vector& model, Vector& scores);
  void find_residuals(const Vector& model, Vector& residuals);

  double penalty(const Vector& model) const;
  double mean_loss(const Vector& residuals) const;
  double mean_conjugate(const Vector& duals) const;

  // Σ shareᵢ·aᵢ·(xᵢ, 1), the gradient of the mean loss if the duals are its slopes.
  Vector combine(const Vector& duals);

  // Each loss lies above the line aᵢ·z − conjugate(aᵢ), and this is their mean. `combined` is
  // combine(duals). A free intercept needs duals that sum to zero, so those of the heavier sign are
  // scaled down first.
  Minorant minorant(const Vector& duals, const Vector& combined);

  // The least value of the penalty plus the minorant, which is at most F*. Given a model, it first
  // calls absorb_rounding, at the cost of a pass.
  double lower_bound(const Vector& duals, const Vector& combined, const Vector* model);
  bool is_rounding_significant(const Vector& duals, double gap) const;

 private:
  void sample_rows();

  bool has_weightless_rows_ = false;
  Vector scratch_;
};

}  // namespace tailsgd::TAILSGD_LEVEL
