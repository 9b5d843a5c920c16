// The two exact methods. Each iteration offers a model and a lower bound to the incumbent.
#pragma once

#include "tailsgd/kernels/solvers/hessian.hpp"
#include "tailsgd/kernels/solvers/incumbent.hpp"

namespace tailsgd::TAILSGD_LEVEL {

class Method {
 public:
  virtual ~Method() = default;
  virtual void iterate() = 0;
  virtual bool is_exhausted() const = 0;
  virtual const Vector& get_duals() const = 0;
};

// Dual coordinate ascent from these duals, for about `max_passes` at most.
std::unique_ptr<Method> make_coordinate_ascent(Risk& risk, Incumbent& incumbent, Vector duals,
                                               double max_passes);

// Newton's method from the incumbent's model: on the objective if it is smooth, and otherwise on
// its augmented Lagrangian, starting from these multipliers.
std::unique_ptr<Method> make_newton(Risk& risk, Incumbent& incumbent, Vector multipliers,
                                    Factoring factoring);

}  // namespace tailsgd::TAILSGD_LEVEL
