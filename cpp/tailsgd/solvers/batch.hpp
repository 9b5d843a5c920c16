// Newton's method and L-BFGS for rows that can only be read in whole passes.
//
// A BatchSolver never sees a row. It issues a PassRequest; the caller evaluates compute_pass_sums
// on every block of rows, wherever the blocks are, and returns the sum of the results. Neither
// side keeps per-row state. The solver takes every loss and domain, and alpha = 0.
#pragma once

#include <memory>

#include "tailsgd/dataset.hpp"
#include "tailsgd/domains.hpp"
#include "tailsgd/fields.hpp"
#include "tailsgd/level.hpp"
#include "tailsgd/losses.hpp"
#include "tailsgd/parallel.hpp"

namespace tailsgd {

enum class HessianPart { none, diagonal, full };

// Kinks are smoothed by the augmented Lagrangian (see duals.hpp). A row's multiplier is not stored:
// it is recomputed from zero, by one multiplier update at each of a few earlier points.
struct PassRequest {
  // Vectors of columns + 1 entries: the points of the multiplier updates, the point to evaluate,
  // a correction to it if `has_correction`, and a search direction unless `steps` is empty.
  std::vector<double> vectors;
  std::vector<double> stiffnesses;  // one for each point
  std::vector<double> steps;        // from the point, at which the directional derivative is summed
  HessianPart hessian;
  std::vector<double> center;  // subtracted from the rows before they are multiplied
  bool sums_dual_squares;      // for absorb_rounding
  bool fit_intercept;
  // Scores are rounded, so the gradient changes erratically with the last digits of the point. Near
  // the optimum the point is frozen, and its rounding with it, and steps go to the correction.
  bool has_correction;
};

template <Level>
std::vector<double> compute_pass_sums(const Dataset& data, const Loss& loss, Target target,
                                      const PassRequest& request, std::size_t threads,
                                      Interrupt& interrupt);

struct BatchSettings {
  Loss loss;
  double alpha;
  bool fit_intercept;
  Domain domain;
  bool forms_hessian;  // Newton's method in O(d²) memory, or else L-BFGS
  double tolerance;    // the relative gap for which kinks must be narrow enough
  double total_weight;
  double squared_row_norm;  // the mean
  double residual_scale;    // a typical |score − target| at the start
};

class BatchSolver {
 public:
  virtual ~BatchSolver() = default;
  virtual PassRequest get_request() const = 0;
  virtual void update(std::span<const double> sums, Interrupt& interrupt) = 0;

  // The best model so far, with b last, and its objective.
  virtual std::span<const double> get_model() const = 0;
  virtual double get_objective() const = 0;
  // Without has_lower_bound this is an estimate, from the Newton decrement.
  virtual double get_lower_bound() const = 0;
  // Whether many passes have not reduced the gap.
  virtual bool is_stalled() const = 0;

  virtual void fields(const FieldVisitor& visit) = 0;
};

template <Level>
std::unique_ptr<BatchSolver> make_batch_solver(BatchSettings settings,
                                               std::span<const double> start);

}  // namespace tailsgd
