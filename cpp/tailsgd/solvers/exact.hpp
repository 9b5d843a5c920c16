// Minimises F(w, b) = (alpha/2)·‖w‖² + Σ sᵢ·loss(⟨w, xᵢ⟩ + b, yᵢ)/Σ sᵢ, and proves how closely.
// Arithmetic is in double precision whatever the data's type, and memory is O(n + d), plus d² where
// a Hessian is factored.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "tailsgd/dataset.hpp"
#include "tailsgd/level.hpp"
#include "tailsgd/losses.hpp"
#include "tailsgd/parallel.hpp"
#include "tailsgd/solvers/lower_bound.hpp"

namespace tailsgd {

struct Objective {
  Dataset data;
  Loss loss;
  Target target;
  double alpha;
  bool fit_intercept;
};

enum class ExactMethod { automatic, coordinate_ascent, augmented_lagrangian };

// The best value and the best lower bound so far. A pass reads each row once.
struct Checkpoint {
  double passes, seconds, value, lower_bound;
};

struct ExactSettings {
  ExactMethod method;
  double tolerance;  // stops once value − lower_bound ≤ tolerance·value
  std::size_t max_iteration_count;
  std::size_t threads;
  std::function<void(const Checkpoint&)> observer;  // may be empty
  // A warm start, of which either part may be empty: columns + 1 entries, and one dual a row.
  std::vector<double> start_model = {}, start_duals = {};
  bool returns_duals = false;
  double negligible_value = 0;  // it also stops at a value this small
};

struct ExactSolution {
  std::vector<double> w;            // columns + 1 entries, b last
  std::vector<Checkpoint> history;  // the start, then one an iteration; the last describes w
  std::vector<double> duals;        // if they were asked for
  ExactMethod method;               // that took the last iteration
};

// A solve that can pause between iterations. It holds views of the data and O(n + d) memory.
class ExactSolver {
 public:
  virtual ~ExactSolver() = default;
  // Whether it reached the tolerance or the iteration limit, or rounding prevents progress.
  virtual bool is_finished() const = 0;
  virtual void iterate(Interrupt& interrupt) = 0;
  virtual ExactSolution get_solution() const = 0;
};

// Needs alpha > 0.
template <Level>
std::unique_ptr<ExactSolver> make_exact_solver(const Objective& objective, ExactSettings settings,
                                               Interrupt& interrupt);

template <Level level>
ExactSolution solve_exactly(const Objective& objective, const ExactSettings& settings,
                            Interrupt& interrupt) {
  const auto solver = make_exact_solver<level>(objective, settings, interrupt);
  while (!solver->is_finished()) solver->iterate(interrupt);
  return solver->get_solution();
}

// The minorant from the loss's tangents at `w`, which has columns + 1 entries.
template <Level>
Minorant minorant_at(const Objective& objective, std::span<const double> w, std::size_t threads,
                     Interrupt& interrupt);

}  // namespace tailsgd
