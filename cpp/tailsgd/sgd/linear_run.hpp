// SGD on linear models:  min (alpha/2)·‖w‖² + Σ sᵢ·loss(⟨w, xᵢ⟩ + b, yᵢ) / Σ sᵢ  over a domain.
//
// A run holds several models that see the same rows. It holds no data, so it can be advanced over
// one chunk after another, dense or sparse, at no O(d) cost a call.
#pragma once

#include <memory>
#include <optional>

#include "tailsgd/dataset.hpp"
#include "tailsgd/domains.hpp"
#include "tailsgd/level.hpp"
#include "tailsgd/losses.hpp"
#include "tailsgd/planner.hpp"
#include "tailsgd/sgd/metric.hpp"
#include "tailsgd/sgd/row_order.hpp"

namespace tailsgd {

struct ModelSpec {
  double alpha;
  Target target = {};
};

struct RunSpec {
  std::size_t features;
  // Keeps the weights in float32, which is faster, takes float32 data only, and loses any step
  // below about 1e-7 of its weight.
  bool float32 = false;
  Loss loss = Hinge{};
  std::vector<ModelSpec> models = {};
  bool fit_intercept = false;
  Domain domain = Unconstrained{};
  std::vector<Average> averages = {};
  std::size_t batch_size = 1;
  // Stores each feature's weights together, which suits many models on wide sparse rows. Such a
  // run takes sparse data only.
  bool by_feature = false;
};

// Visits first..first + count − 1 of a RowOrder. They make ⌈count/batch_size⌉ steps, and each step
// takes its rows' gradients, weighted by sᵢ/mean_weight, over batch_size.
struct Visits {
  std::uint64_t first, count;
  Sampling sampling = Sampling::shuffle;
  std::uint64_t seed = 0;
  double mean_weight = 1;
  std::uint64_t least_steps = 0;  // steps with no rows make up this many, to keep replicas in step
};

// Vectors of all models are flat: models × (features + 1), with each intercept last.
class LinearRun {
 public:
  virtual ~LinearRun() = default;
  virtual const RunSpec& spec() const = 0;
  virtual std::uint64_t steps() const = 0;

  // Each takes one for all models, or one for each. Schedules must be set before the first step.
  virtual void set_schedules(std::vector<Schedule> schedules) = 0;
  virtual void set_metrics(const std::vector<Metric>& metrics) = 0;

  virtual void advance(const Dataset& data, const Visits& visits, Interrupt& interrupt) = 0;

  // One of the spec's averages so far, or the current iterates.
  virtual void read(std::optional<std::size_t> average, std::span<double> out) const = 0;
  virtual void release(std::size_t average) = 0;

  // Moves the iterates. The averages keep what they hold.
  virtual void assign(std::span<const double> iterates) = 0;

  // Adds features, whose weights have been zero so far. The metrics must be set again.
  virtual void widen(std::size_t features) = 0;

  // Every visit yields a tangent  slope·(⟨w, x⟩ + b) − conjugate(slope)  that lies below its row's
  // loss. While `tangent_weight` is positive, the run sums these, times the row's weight and
  // tangent_weight.
  virtual void collect_tangents(double tangent_weight) = 0;

  // Moves those sums to `out`: models × parts × (features + 2). With an intercept there are two,
  // of the positive and the negative slopes. A part holds the coefficients of w, of b, and of 1.
  virtual void take_tangents(std::span<double> out) = 0;

  // All that changes as the run advances.
  virtual void fields(const FieldVisitor& visit) = 0;
};

template <Level>
std::unique_ptr<LinearRun> make_linear_run(RunSpec spec);

}  // namespace tailsgd
