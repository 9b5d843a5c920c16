// The choice between the two methods.
//
// Coordinate ascent is the faster on well-scaled data and crawls on the rest, while the cost of
// Newton's method is nearly independent of scale. So ascent goes first, unless it is sure to lose,
// and hands over once it has cost what Newton's method would. Costs are counted, never timed, so
// the result does not depend on the machine's load.
#include "tailsgd/errors.hpp"
#include "tailsgd/kernels/solvers/methods.hpp"

namespace tailsgd {
namespace TAILSGD_LEVEL {
namespace {

struct Plan {
  double ascent_passes;  // what coordinate ascent may spend
  Factoring factoring;
};

// Costs are in rough nanoseconds; only their ratios matter.
Plan make_plan(const Risk& risk, double tolerance) {
  const TypicalRow& row = risk.typical_row;
  constexpr double kMaxFactoredOrder = 4096;
  const auto rows = static_cast<double>(risk.design.rows);
  const auto columns = static_cast<double>(risk.design.columns);
  const bool sparse = is_sparse(risk.design.matrix), kinked = risk.smoothness == kKinked;
  const double pass = rows * (8 + row.entries * (sparse ? 0.8 : 0.4)) + columns;
  const double ascent_pass =
      1.5 * pass + (std::holds_alternative<LogisticDual>(risk.dual) ? 50 : 20) * rows;

  // Near a kink only a few rows have curvature, but Newton's method takes more steps.
  const double steps = kinked ? 40 : 6;
  const double curved = std::min(kinked ? 0.15 * rows : rows, 50 * columns + 5000);
  const double product = sparse ? 0.3 : 0.03;  // for each pair of entries
  const auto cholesky = [](double order) { return order * order * (2 + order / 80); };
  const double by_columns = curved * row.squared_entries * product + cholesky(columns);
  const double by_rows =
      rows * rows * row.entries * product / steps + cholesky(kinked ? rows / 2 : rows) + 10 * pass;
  // Conjugate gradients may need many more passes than they usually do, so a tie goes against them.
  const double iterating = (kinked ? 100 : 60) * pass;
  auto [step, factoring] = std::min({
      std::pair(columns <= kMaxFactoredOrder ? by_columns : kUnbounded, Factoring::sampled_columns),
      std::pair(rows <= kMaxFactoredOrder ? by_rows : kUnbounded, Factoring::rows),
  });
  // Products of rows lose the small columns beside a large one, which the diagonal scales away.
  const bool loses_columns =
      sparse && factoring == Factoring::rows && step > iterating && row.norm > 1e3 * row.entries;
  if (step > 10 * iterating || loses_columns) step = iterating, factoring = Factoring::diagonal;
  double newton = steps * ((kinked ? 3 : 2) * pass + 10 * rows + step);
  // The squared error takes a single step, if its Hessian is of all the rows.
  const double at_once = 4 * pass + rows * row.squared_entries * product + cholesky(columns);
  if (std::holds_alternative<SquaredError>(risk.loss) && columns <= kMaxFactoredOrder &&
      at_once < newton) {
    newton = at_once, factoring = Factoring::columns;
  }

  // The passes that ascent needs grow with a row's stiffness, unless rows are too few to overlap.
  const double stiffness = rows > 2 * columns ? row.norm / (risk.alpha * rows) : 0;
  const double digits = -std::log10(std::clamp(tolerance, 1e-16, 0.1));
  const double min_passes = digits * (1 + stiffness * (kinked ? 0.1 : risk.smoothness));
  return {min_passes * ascent_pass < newton ? newton / ascent_pass : 0, factoring};
}

class TypedExactSolver final : public ExactSolver {
 public:
  TypedExactSolver(const Objective& objective, ExactSettings settings, Interrupt& interrupt)
      : settings_(std::move(settings)),
        risk_(objective, settings_.threads, interrupt),
        incumbent_(risk_, settings_),
        plan_(make_plan(risk_, settings_.tolerance)),
        start_duals_(risk_.design.per_row()) {
    if (!std::isfinite(incumbent_.value() + risk_.typical_row.norm + risk_.spread)) {
      refuse("the data's values are too large: their squares overflow. Scale X and y");
    }
    if (settings_.method == ExactMethod::coordinate_ascent) plan_.ascent_passes = kUnbounded;
    if (settings_.method == ExactMethod::augmented_lagrangian) plan_.ascent_passes = 0;
    if (!settings_.start_model.empty() || !settings_.start_duals.empty()) apply_warm_start();
    incumbent_.end_iteration();
  }

  bool is_finished() const override {
    return incumbent_.finished() || (is_newton_ && method_->is_exhausted());
  }

  void iterate(Interrupt& interrupt) override {
    risk_.design.interrupt = &interrupt;
    if (!method_ && plan_.ascent_passes > 0) {
      if (!(incumbent_.gap() < incumbent_.value()))
        std::ranges::fill(start_duals_, 0);  // zero is better
      method_ =
          make_coordinate_ascent(risk_, incumbent_, std::move(start_duals_), plan_.ascent_passes);
    } else if (!is_newton_ && (!method_ || method_->is_exhausted())) {
      if (method_) start_duals_ = std::exchange(method_, nullptr)->get_duals();
      method_ = make_newton(risk_, incumbent_, std::move(start_duals_), plan_.factoring);
      is_newton_ = true;
    }
    method_->iterate();
  }

  ExactSolution get_solution() const override {
    const Vector &w = incumbent_.model(), &duals = method_ ? method_->get_duals() : start_duals_;
    return {{w.begin(), w.begin() + risk_.design.columns + 1},
            incumbent_.get_history(),
            {duals.begin(), settings_.returns_duals ? duals.end() : duals.begin()},
            is_newton_ || plan_.ascent_passes == 0 ? ExactMethod::augmented_lagrangian
                                                   : ExactMethod::coordinate_ascent};
  }

 private:
  // Missing duals are the slopes at the start model. A start that is no help is dropped.
  void apply_warm_start() {
    constexpr double kStiffnessFraction = 0.1;
    Design& design = risk_.design;
    const std::vector<double> model = std::move(settings_.start_model);
    const std::vector<double> duals = std::move(settings_.start_duals);
    if ((!model.empty() && model.size() != design.columns + 1) ||
        (!duals.empty() && duals.size() != design.rows)) {
      refuse("the warm start does not match the shape of the data");
    }
    Vector residuals = design.per_row();
    if (!model.empty()) {
      Vector start = design.model(model);
      if (!risk_.fit_intercept) start[design.columns] = 0;
      risk_.find_residuals(start, residuals);
      const double value = risk_.penalty(start) + risk_.mean_loss(residuals);
      if (!(value < incumbent_.value())) return;
      incumbent_.offer_model(start, value);
    }
    std::visit(
        [&](const auto dual) {
          const double stiffness = kStiffnessFraction * risk_.stiffness;
          for (std::size_t i = 0; i < design.rows; ++i) {
            const double target = risk_.targets[i];
            start_duals_[i] = duals.empty()
                                  ? dual.smoothed(0, residuals[i], target, stiffness).slope
                                  : dual.clip(duals[i], target);
          }
        },
        risk_.dual);
    incumbent_.offer_bound(risk_.lower_bound(start_duals_, risk_.combine(start_duals_), nullptr));
  }

  ExactSettings settings_;
  Risk risk_;
  Incumbent incumbent_;
  Plan plan_;
  Vector start_duals_;
  std::unique_ptr<Method> method_;
  bool is_newton_ = false;
};

}  // namespace
}  // namespace TAILSGD_LEVEL

template <>
std::unique_ptr<ExactSolver> make_exact_solver<TAILSGD_LEVEL::kLevel>(const Objective& objective,
                                                                      ExactSettings settings,
                                                                      Interrupt& interrupt) {
  if (!(objective.alpha > 0)) refuse("the exact solvers need alpha > 0");
  return std::make_unique<TAILSGD_LEVEL::TypedExactSolver>(objective, std::move(settings),
                                                           interrupt);
}

}  // namespace tailsgd
